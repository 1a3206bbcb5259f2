"""Gets debuginfo for exactly the builds that are wanted, and says why where it cannot."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Callable, NamedTuple

from profremote.contract.findings import of_symbols
from profremote.contract.messages import ModuleState
from profremote.contract.options import Options
from profremote.errors import ProfremoteError, UsageError
from profremote.packages import causes, for_source, misses, wanted
from profremote.packages.installer import MAX_UNASKED_BYTES, Installer, NeedsConsent
from profremote.packages.managers.apt import Apt
from profremote.packages.managers.base import Package, Plan, Unavailable
from profremote.packages.unpack import unpack_debug_files
from profremote.symbols.debug_files import cache_folder
from profremote.symbols.debuginfod import prefetch
from profremote.symbols.servers import use_login_settings
from profremote.symbols.tools import has_source_tools
from profremote.system.login import environment_before_root
from profremote.text import name_some


class Job(NamedTuple):
    options: Options
    sampled: Sequence[Mapping[str, Any]] | None
    """The modules of a recording. Without them the running target is surveyed, and what was
    missed before is tried again."""
    presets: Mapping[str, Sequence[str]]
    settings: str
    unpack: bool


def incoming_folder() -> Path:
    """Where the role puts what it sends from the controller."""
    return cache_folder().parent / "incoming"


class Debuginfo:
    def __init__(
        self, installer: Installer, job: Job, find_running: Callable[[], list[ModuleState]]
    ) -> None:
        self._find_running = find_running
        self._installer = installer
        self._manager = installer.manager
        self._outcome = installer.outcome
        self._job = job
        self._misses: dict[str, misses.Miss] = {}
        self._known: list[misses.Miss] = []
        self._listed: list[str] = []
        self._for_source: list[str] = []
        self._seen: list[ModuleState] = []

    def wanted_modules(self) -> list[ModuleState]:
        job = self._job
        state = misses.load() if job.sampled is not None else {"misses": {}, "lists": {}}
        self._listed = [
            word
            for word in job.options.debuginfo_packages
            if not misses.holds(state["lists"].get(word), job.settings)
        ]
        seen = self._running() if job.sampled is None else wanted.modules_from_json(job.sampled)
        dwarf = job.sampled is None or wanted.wants_dwarf(job.options)
        modules = wanted.still_lacking(wanted.lacking([*seen, *self._listed_modules()], dwarf))
        self._seen = seen
        self._for_source = [
            key
            for key in (for_source.wishes(seen, has_source_tools()) if job.options.source else ())
            if not misses.holds(state["lists"].get(key), job.settings)
        ]
        known = [
            module
            for module in modules
            if misses.holds(state["misses"].get(module.build_id), job.settings)
        ]
        self._known = misses.recall((module.build_id for module in known), state)
        return [module for module in modules if module not in known]

    def provide(self, sent: Iterable[str]) -> None:
        """`sent` are the builds that the controller has files for."""
        options, check = self._job.options, self._installer.rules.check
        modules = self.wanted_modules()
        if check:
            left = [module for module in modules if module.build_id not in set(sent)]
        else:
            self._unpack_incoming()
            left = wanted.still_lacking(modules)
        in_vain = self._add_source_tools()
        if options.debuginfo in ("auto", "packages"):
            asked = left
            left = self._from_packages(asked) if asked else []
            in_vain += self._add_source_text([one for one in asked if one not in left])
        if left and options.debuginfo in ("auto", "debuginfod") and self._job.sampled is None:
            left = self._from_debuginfod(left)  # After a recording, the recorder does this itself.
        self._miss(
            left, Unavailable("No source has it.", causes.OTHER_WAYS + ".", code="not_offered")
        )
        missed = {module.build_id: self._misses[module.build_id] for module in left}
        self._outcome.warnings += misses.explain([*self._known, *missed.values()])
        if not check:
            found = {module.build_id for module in modules} - missed.keys()
            misses.remember(self._job.settings, missed, found, [*self._listed, *in_vain])

    def _add_source_tools(self) -> list[str]:
        """Like `_add_source_text`, it returns the keys of what could not be had."""
        key = for_source.TOOLS_KEY
        missed = key in self._for_source and not for_source.install_tools(self._installer)
        return [key] if missed else []

    def _add_source_text(self, served: list[ModuleState]) -> list[str]:
        """Also for those whose debuginfo came earlier."""
        earlier = [one for one in self._seen if for_source.key_of(one) in self._for_source]
        modules = [*served, *earlier] if self._job.options.source else []
        if not modules or for_source.install_text(self._installer, modules):
            return []
        return list(map(for_source.key_of, modules))

    def _running(self) -> list[ModuleState]:
        try:
            return self._find_running()
        except ProfremoteError as error:
            self._outcome.warn(error)
            return []

    def _listed_modules(self) -> list[ModuleState]:
        database = self._manager.database
        installed = database.installed().values() if self._listed else ()
        packages: set[Package] = set()
        for word in self._listed:
            matches = wanted.match_packages(word, self._job.presets, installed)
            packages.update(matches)
            if not matches:
                presets = ", ".join(self._job.presets)
                self._outcome.warnings.append(
                    of_symbols.NO_SUCH_PACKAGE(word=word, presets=presets)
                )
        return [
            module for package in packages for module in wanted.stripped_files(package, database)
        ]

    def _unpack_incoming(self) -> None:
        folder = incoming_folder()
        for path in sorted(folder.glob("*/*")):
            try:
                self._outcome.disk_bytes += unpack_debug_files(path, cache_folder())
                self._outcome.installed.append(path.name)
            except Unavailable as error:
                self._outcome.warn(error)
        shutil.rmtree(folder, ignore_errors=True)

    def _from_packages(self, modules: list[ModuleState]) -> list[ModuleState]:
        owners = self._manager.database.owners([item.path for item in modules if item.packaged])
        owned: dict[Package, list[ModuleState]] = defaultdict(list)
        for module in modules:
            if module.packaged and module.path in owners:
                owned[owners[module.path]].append(module)
            else:
                self._miss(
                    [module], causes.in_container() if module.container else causes.no_owner()
                )
        try:
            served = self._install_for(owned) if owned else []
        except (NeedsConsent, UsageError):
            raise
        except ProfremoteError as error:
            self._miss([module for group in owned.values() for module in group], error)
            return modules
        if self._installer.rules.check:
            return [module for module in modules if module not in served]
        left = wanted.still_lacking(modules)
        self._miss([module for module in left if module in served], causes.other_build())
        return left

    def _install_for(self, owned: Mapping[Package, list[ModuleState]]) -> list[ModuleState]:
        """Returns the modules whose debug package was installed."""
        self._installer.require_root()
        if helper := self._manager.debuginfo_helper():
            self._installer.install_by_name(helper)
            if self._installer.rules.check:
                raise Unavailable(f"Debug packages can be looked for only once {helper} is there.")
        builds = {owner: {module.build_id for module in group} for owner, group in owned.items()}
        offers = self._manager.debug_offers(builds)
        installed = self._manager.database.installed()
        chosen: dict[Package, list[ModuleState]] = defaultdict(list)
        for owner, group in owned.items():
            exact = [offer for offer in offers[owner] if offer.version == owner.version]
            if not exact:
                self._miss(group, causes.not_offered(self._manager, owner, offers[owner]))
            elif installed.get(exact[0].key, Package("")).version == owner.version:
                self._miss(group, causes.other_build())
            else:
                chosen[exact[0]] += group
        if chosen and self._job.unpack and isinstance(self._manager, Apt):
            self._unpack_from_archive(self._manager, list(chosen))
        elif chosen:
            self._install_harmless(chosen)
        return [
            item for group in chosen.values() for item in group if item.build_id not in self._misses
        ]

    def _install_harmless(self, chosen: Mapping[Package, list[ModuleState]]) -> None:
        """One package that cannot be had does not keep the others back."""
        packages = list(chosen)
        plan = None
        with contextlib.suppress(Unavailable):
            plan = self._installer.harmless_plan(packages)
        if plan is None:
            for package, group in chosen.items():
                try:
                    self._installer.harmless_plan([package])
                except Unavailable as refusal:
                    packages.remove(package)
                    refusal.fix = refusal.fix or causes.OTHER_WAYS + "."
                    self._miss(group, refusal)
            if not packages:
                return
            plan = self._installer.harmless_plan(packages)
        self._installer.install(packages, plan)
        if any(package.name.endswith("-dbgsym") for package in packages):
            self._outcome.notes.append(
                "`apt upgrade` holds a package back for as long as its -dbgsym package is "
                "installed: run `profremote clean` when you are done."
            )

    def _unpack_from_archive(self, apt: Apt, packages: Sequence[Package]) -> None:
        plan: Plan = apt.sizes(packages)
        self._installer.admit(name_some(packages), plan, cache_folder())
        if not self._installer.rules.check:
            for path in apt.download(packages):
                unpack_debug_files(path, cache_folder())
        self._outcome.installed += (f"the debug files of {package}" for package in packages)
        self._outcome.disk_bytes += plan.installed_bytes

    def _from_debuginfod(self, modules: list[ModuleState]) -> list[ModuleState]:
        use_login_settings(environment_before_root())  # Only now: they are not for apt or dnf.
        described = [module._asdict() for module in modules]
        rules = self._installer.rules
        unasked = max(1, MAX_UNASKED_BYTES - self._outcome.disk_bytes)
        result = prefetch(
            described, self._job.options, rules.check, most_bytes=0 if rules.confirmed else unasked
        )
        fetched = set(result["downloaded"])
        self._outcome.installed += (f"the debug file of {path}" for path in sorted(fetched))
        self._outcome.warnings += (
            of_symbols.PREFETCH_FAILED(problem=one) for one in result["warnings"]
        )
        return [module for module in modules if module.path not in fetched]

    def _miss(self, modules: Sequence[ModuleState], cause: ProfremoteError) -> None:
        """The first cause stands."""
        for module in modules:
            miss = misses.Miss(os.path.basename(module.path), cause.code, cause.message, cause.fix)
            self._misses.setdefault(module.build_id, miss)
