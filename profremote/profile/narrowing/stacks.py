"""Changes the frames of stacks, as the viewer's analysis/shape.js does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from profremote.profile.model import Profile, Table
from profremote.profile.unnamed import is_many_functions

Stack = tuple[int, ...]


def hide_frames(profile: Profile, frames: set[int]) -> Profile:
    """A hidden frame's own time goes to its caller. A stack of nothing else keeps its root."""
    return _reshaped(
        profile, lambda stack: tuple(frame for frame in stack if frame not in frames) or stack[:1]
    )


def start_at(profile: Profile, frames: set[int]) -> Profile:
    """Cuts off what called the outermost of these frames."""

    def cut(stack: Stack) -> Stack:
        return stack[next((depth for depth, one in enumerate(stack) if one in frames), 0) :]

    return _reshaped(profile, cut)


def collapse_recursion(profile: Profile) -> Profile:
    """A recursive call goes back to the function's last frame, unless that loses a function.

    So no function's exclusive or inclusive weight changes.
    """
    functions = [
        (profile.function_name(frame), profile.modules[frame.module].name)
        for frame in profile.frames
    ]
    is_many = [is_many_functions(name) for name, _ in functions]

    def fold(stack: Stack) -> Stack:
        kept: list[int] = []
        seen = set()
        newest = 0  # The depth of the last frame that was its function's first.
        for frame in stack:
            function = functions[frame]
            if function not in seen:
                seen.add(function)
                newest = len(kept)
            elif not is_many[frame]:
                since = [functions[one] for one in kept[newest:]]
                if function in since:
                    del kept[newest + since.index(function) :]
            kept.append(frame)
        return tuple(kept)

    return _reshaped(profile, fold)


def _reshaped(profile: Profile, change: Callable[[Stack], Stack]) -> Profile:
    stacks: Table[Stack] = Table()
    numbers = [stacks.intern(change(stack)) for stack in profile.stacks]
    samples = replace(profile.samples, stack=[numbers[old] for old in profile.samples.stack])
    return replace(profile, stacks=stacks, samples=samples, calls=[], callee_weights=[])
