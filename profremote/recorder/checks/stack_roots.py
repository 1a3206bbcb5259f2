"""Tells the stacks that reach their thread's start from those that were cut short."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from profremote.profile.model import KERNEL, Profile, Table
from profremote.symbols.elf.file import EM_AARCH64, EM_X86_64, ElfError, ElfFile
from profremote.symbols.elf.go import GoTable
from profremote.symbols.elf.unwind import FrameRule, UnwindTable
from profremote.symbols.weights import C_LIBRARIES

# For code whose unwind data does not mark the outermost frame.
_ROOT_NAMES = frozenset(
    (
        *("_start", "_dl_start_user", "__libc_start_main", "__libc_start_call_main", "main"),
        *("clone", "clone3", "__clone", "__clone3", "start_thread", "thread_start"),
        *("runtime.goexit", "runtime.goexit.abi0", "runtime.mstart.abi0", "runtime.mcall"),
        *("runtime.morestack.abi0", "runtime.systemstack.abi0", "runtime.rt0_go.abi0"),
    )
)
# In these a process has no user stack, or its registers belong to one that is gone.
_BETWEEN_PROGRAMS = frozenset(
    (
        *("do_exit", "do_group_exit", "do_task_dead", "exit_mm"),
        *("bprm_execve", "load_elf_binary", "begin_new_exec", "do_execveat_common", "free_bprm"),
        *("__x64_sys_execve", "__arm64_sys_execve", "__x64_sys_execveat", "__arm64_sys_execveat"),
    )
)
_KERNEL_THREAD_STARTS = ("ret_from_fork", "kthread", "secondary_start", "__secondary_switched")
_STACK_AND_FRAME_POINTERS = {EM_X86_64: (7, 6), EM_AARCH64: (31, 29)}
_LIBC_START = "__libc_start_"
_ENTRY_CODE_BYTES = 96
_NO_CODE = ("", "[stack]", "[heap]", "//anon")


def without_false_roots(profile: Profile) -> Profile:
    """Without the callers that an unwinder makes up, in no mapping, past the end of a stack.

    The dynamic loader's entry has no unwind data, so its arguments pass for return addresses.
    And in a static program, the C library's start leaves a frame pointer that leads astray.
    """
    nowhere = {
        index
        for index, frame in enumerate(profile.frames)
        if profile.modules[frame.module].path in _NO_CODE
    }
    starts = {n for n, frame in enumerate(profile.frames) if frame.function.startswith(_LIBC_START)}
    if not (nowhere or starts):
        return profile
    stacks = []
    for stack in profile.stacks:
        first = 0
        while first < len(stack) - 1 and stack[first] in nowhere:
            first += 1
        if not starts.isdisjoint(stack[first + 1 : first + 2]):
            caller = profile.frames[stack[first]].function
            first += bool(caller) and not caller.startswith((_LIBC_START, "_start"))
        stacks.append(stack[first:])
    return dataclasses.replace(profile, stacks=Table(stacks))


class StackRoots:
    """Judges a profile's stacks by the symbols and unwind data of the files that ran."""

    def __init__(self, profile: Profile, binaries: Mapping[int, Path], has_copies: bool) -> None:
        """Without copies of the stacks, they came from frame pointers or branch records."""
        self._profile = profile
        self._has_copies = has_copies
        self.files: dict[int, ElfFile] = {}
        for module, path in binaries.items():
            with contextlib.suppress(ElfError):
                self.files[module] = ElfFile(path)
        self.go = {module: GoTable.of(file) for module, file in self.files.items()}
        self._is_root: dict[int, bool] = {}
        self._starts_in_libc: dict[int, bool] = {}
        self._rules: dict[int, FrameRule | None] = {}

    def user_part(self, stack: Sequence[int]) -> Sequence[int]:
        modules, frames, depth = self._profile.modules, self._profile.frames, len(stack)
        while depth and modules[frames[stack[depth - 1]].module].kind == KERNEL:
            depth -= 1
        return stack[:depth]

    def is_whole(self, stack: Sequence[int]) -> bool:
        if stack and self._is_root.get(stack[0]):
            return True
        user = self.user_part(stack)
        if user and self._begins_thread(user[0]):
            return True
        if len(user) > 1 and not self._has_copies and self._is_start_in_libc(user[0]):
            return True
        kernel = [self._profile.frames[n].function.partition(".")[0] for n in stack[len(user) :]]
        if not _BETWEEN_PROGRAMS.isdisjoint(kernel):
            return True
        # Without names there is no telling a kernel thread from a call whose user part is missing.
        return not user and (
            not any(kernel) or any(name.startswith(_KERNEL_THREAD_STARTS) for name in kernel)
        )

    def rule(self, frame: int) -> FrameRule | None:
        """None if no unwind data covers it."""
        if frame not in self._rules:
            self._rules[frame] = None
            with contextlib.suppress(ElfError):
                if found := self._place(frame):
                    self._rules[frame] = found[0].rule_at(found[1])
        return self._rules[frame]

    def frame_bytes(self, frame: int) -> int | None:
        """None unless the unwind data gives a fixed size."""
        rule = self.rule(frame)
        return rule.offset if rule and rule.register == self._pointers(frame)[0] else None

    def keeps_frame_pointer(self, frame: int) -> bool:
        """On aarch64 the unwind data does not tell, but compilers keep it by default."""
        file, rule = self.files.get(self._profile.frames[frame].module), self.rule(frame)
        if file and file.machine == EM_AARCH64:
            return True
        return rule is not None and rule.register == self._pointers(frame)[1]

    def _pointers(self, frame: int) -> tuple[int | None, int | None]:
        file = self.files[self._profile.frames[frame].module]
        return _STACK_AND_FRAME_POINTERS.get(file.machine, (None, None))

    def _place(self, index: int) -> tuple[UnwindTable, int] | None:
        frame = self._profile.frames[index]
        file = self.files.get(frame.module)
        if file is None or frame.offset is None or file.unwind_table is None:
            return None
        address = file.address_of(frame.offset)
        return None if address is None else (file.unwind_table, address)

    def _begins_thread(self, index: int) -> bool:
        if index not in self._is_root:
            frame = self._profile.frames[index]
            self._is_root[index] = frame.function in _ROOT_NAMES or _begins_thread(
                self.files.get(frame.module), self.go.get(frame.module), frame.offset
            )
        return self._is_root[index]

    def _is_start_in_libc(self, index: int) -> bool:
        """A chain of frame pointers ends in the C library, which is built without them. But so it
        does in qsort; the functions that start a thread differ in that they never return."""
        if index not in self._starts_in_libc:
            module = self._profile.modules[self._profile.frames[index].module]
            self._starts_in_libc[index] = module.name.startswith(C_LIBRARIES)
            with contextlib.suppress(ElfError):
                if self._starts_in_libc[index] and (found := self._place(index)):
                    self._starts_in_libc[index] = not found[0].may_return(found[1])
        return self._starts_in_libc[index]


def _begins_thread(file: ElfFile | None, go: GoTable | None, offset: int | None) -> bool:
    if file is None or offset is None:
        return False
    address = file.address_of(offset)
    if go and address is not None and go.begins_stack(address):
        return True
    outermost = file.is_outermost(offset)
    if outermost is not None or address is None:
        return bool(outermost)
    # No call leaves a function's first address on the stack: makecontext does, for a coroutine.
    with contextlib.suppress(ElfError):
        if file.unwind_table and file.unwind_table.function_start(address + 1) == address + 1:
            return True
    return bool(0 <= address - file.entry_point < _ENTRY_CODE_BYTES)
