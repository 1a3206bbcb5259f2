"""What the verdict says about missing names, lines and source text."""

from __future__ import annotations

import re
from collections.abc import Mapping

from profremote.contract.findings import Finding, of_symbols
from profremote.contract.options import Options
from profremote.contract.wording import flag
from profremote.profile.model import JIT, KERNEL, Module, Profile
from profremote.profile.unnamed import DEGRADING_SHARE, NOTABLE_SHARE
from profremote.symbols.builds import Build
from profremote.symbols.debug_files import has_names_only
from profremote.symbols.debuginfod import Client
from profremote.symbols.weights import C_LIBRARIES, modules_worth_lines, stack_weights
from profremote.text import listed

NOTABLE_CALLERS_SHARE = 0.25
MAX_MODULES = 5
_GO_STACK_SWITCHES = ("runtime.systemstack", "runtime.asmcgocall")
_WITH_FRAME_POINTERS = re.compile(r"call-graph[ =]fp")  # On perf's command line.
_FROM_FOLDER = f"with {flag('debuginfo_from')} DIR"  # That command's flag, in a play too.


def unknown_symbols(
    profile: Profile, builds: Mapping[int, Build], options: Options
) -> list[Finding]:
    """At most one finding, with the fix for the module that has the most unnamed time."""
    own, calling = _unnamed_shares(profile)
    shares, what = own, "is in"
    if sum(own.values()) < NOTABLE_SHARE:
        shares, what = calling, "is in system code that is called from"
        if sum(calling.values()) < NOTABLE_CALLERS_SHARE:
            return []
    total = sum(shares.values())
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)
    module, build = profile.modules[ranked[0]], builds.get(ranked[0])
    notable = [index for index in ranked[:MAX_MODULES] if shares[index] >= NOTABLE_SHARE]
    message = f"{total:.0%} of the profile {what} unnamed code"
    if len(notable) == 1:
        message += f" {_place(module)}."
    else:
        parts = (f"{profile.modules[i].name} {shares[i]:.0%}" for i in notable)
        message += f": {', '.join(parts)}." if notable else "."
    if build and build.problem:
        message += f" {module.name}: " + build.problem
    fix, worse = _fix(profile, module, build, options), shares is own and total >= DEGRADING_SHARE
    return [of_symbols.UNKNOWN_SYMBOLS(message=message, fix=fix, worse=worse)]


def _unnamed_shares(profile: Profile) -> tuple[dict[int, float], dict[int, float]]:
    """By module: of the time in its unnamed code, and in the system code that this calls."""
    # Files of one path and build are one module to the reader, even if one has been deleted.
    first: dict[tuple[str, str], int] = {}
    alike = [first.setdefault(module[:2], index) for index, module in enumerate(profile.modules)]
    is_system = [
        module.kind == KERNEL or module.name.startswith((*C_LIBRARIES, "[vdso]"))
        for module in profile.modules
    ]
    # The vdso's name says enough, and the code of a runtime that we know has findings of its own.
    is_explained = [module.path.endswith(("[vdso]", " JIT]")) for module in profile.modules]
    weights = stack_weights(profile)
    total = sum(weights.values())
    own: dict[int, float] = {}
    calling: dict[int, float] = {}
    frames, stacks = profile.frames.values, profile.stacks.values
    for index, weight in weights.items() if total > 0 else ():
        for depth, number in enumerate(reversed(stacks[index])):
            frame = frames[number]
            if depth and is_system[frame.module]:
                continue
            if not frame.function and not is_explained[frame.module]:
                shares, module = calling if depth else own, alike[frame.module]
                shares[module] = shares.get(module, 0) + weight / total
                break
            if not is_system[frame.module]:
                break
    return own, calling


def names_only(profile: Profile, builds: Mapping[int, Build]) -> list[Finding]:
    """What debuginfo would add for code that has names without it."""
    bare = {
        index: build.module.name
        for index, build in builds.items()
        if build.symbols and build.binary and not build.dwarf and has_names_only(build.binary)
    }
    worth = modules_worth_lines(profile) if bare else ()
    names = [name for index, name in bare.items() if index in worth]
    return [of_symbols.NAMES_ONLY(modules=listed(names))] if names else []


def go_system_stacks(profile: Profile) -> list[Finding]:
    """Go runs C and part of its collector on another stack, and perf copies only that one."""
    roots = {n for n, frame in enumerate(profile.frames) if frame.function in _GO_STACK_SWITCHES}
    weights = stack_weights(profile) if roots else {}
    cut = sum(weight for n, weight in weights.items() if roots & set(profile.stacks[n][:1]))
    share = cut / (sum(weights.values()) or 1)
    commands = (command for recording in profile.recordings for command in recording.commands)
    if share < DEGRADING_SHARE or any(map(_WITH_FRAME_POINTERS.search, commands)):
        return []
    return [of_symbols.GO_SYSTEM_STACKS(share=share)]


def _place(module: Module) -> str:
    if module.kind == KERNEL:
        return "in the kernel"
    return f"in {module.path}" if module.is_file else "outside any file"


def _fix(profile: Profile, module: Module, build: Build | None, options: Options) -> str:
    if module.kind == KERNEL:
        if any(
            one.function and profile.modules[one.module].kind == KERNEL for one in profile.frames
        ):
            return (
                "Other kernel code has names, so this is a BPF program or a module that came or "
                "went. Set net.core.bpf_jit_kallsyms to 1, and keep it loaded."
            )
        return "Record as root, on a host where kernel.kptr_restrict is not 2."
    in_memory = module.path.startswith(("/memfd:", "//anon", "[heap]", "[stack]"))
    if module.kind == JIT or (in_memory and not module.build_id):
        return (
            "This code was generated in memory, as by a JIT compiler. Have the runtime list it in "
            "a perf map (/tmp/perf-PID.map), and record again."
        )
    if not module.is_file:
        return (
            "No mapping is known at these addresses: the record of it was lost, or the process's "
            "memory map could not be read. Record again, as the target's user or as root."
        )
    if module.deleted and not module.build_id and not (build and build.binary):
        return "The build that ran is gone. Keep it on disk until the run has ended."
    if build and build.table and build.table.is_complete:
        return "Its symbol table does not cover this code. Link it from unstripped objects."
    if not module.build_id:
        return (
            "The file has no build-id by which to find its symbols. "
            "Run an unstripped build, or link with -Wl,--build-id, and record again."
        )
    what = f"the debug symbols of {module.name} (build-id {module.build_id})"
    if options.profiler == "oprofile":  # It leaves no addresses that could be named later.
        return f"Install {what} on the host, and record again."
    if module.deleted:
        return (
            f"The file was replaced after it was loaded. Get {what}, "
            f"the old version's, {of_symbols.LATER} {_FROM_FOLDER}."
        )
    if build and build.binary and not build.binary.is_at(module.path):
        return (
            f"It lies in a container. Add {what} to the image, or get them and run "
            f"`profremote symbolize` on this run's folder {_FROM_FOLDER}."
        )
    if options.debuginfo == "none" or options.provision == "never":
        return f"Run `profremote symbolize` on this run's folder, which looks for {what}."
    return f"Get {what}, {of_symbols.LATER} {_FROM_FOLDER}."


def download_problems(client: Client) -> list[Finding]:
    problems = "; ".join(list(client.problems)[:MAX_MODULES])
    kind = of_symbols.DEBUGINFOD_SLOW if client.was_only_hasty else of_symbols.DEBUGINFOD_FAILED
    return [kind(problems=problems)] if problems else []
