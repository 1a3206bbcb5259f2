"""Sizes what perf records: the copy of each stack, the ring buffers, and a ladder's rates."""

from __future__ import annotations

from collections.abc import Sequence

from profremote.contract.options import Options
from profremote.recorder.profilers.perf.access import lockable_bytes
from profremote.system import naps, procfs
from profremote.units import KB, MB, NS_PER_SECOND

DEFAULT_STACK_COPY = 32768
_SMALLEST_BUFFER, _LARGEST_BUFFER, _WAITS_BUFFER = 128 * KB, 16 * MB, 8 * MB
_BUFFERED_SECONDS, _FEWEST_BUFFERED = 0.2, 48
_WAKING_SECONDS = 0.004
_MOST_TIMER_SHARE, _LOWEST_FOR_TIMER = 0.2, 124
_CPUS_FOR_A_SLOWER_RUNG = (8, 32, 128)


def stack_copy_bytes(options: Options) -> int:
    method, _, size = (options.call_graph or "dwarf").partition(",")
    return (int(size or DEFAULT_STACK_COPY) + 7) // 8 * 8 if method == "dwarf" else 0


def call_graph(options: Options) -> str:
    size = stack_copy_bytes(options)
    return f"dwarf,{size}" if size else options.call_graph


def buffer_bytes(options: Options, rate: int, processes: int = 1) -> int:
    """For each CPU, of each of these perf processes."""
    samples = max(int(rate * _BUFFERED_SECONDS), _FEWEST_BUFFERED)
    return _within_memory(options, 1 << (samples * _sample_bytes(options)).bit_length(), processes)


def waits_buffer_bytes(options: Options) -> int:
    return _within_memory(options, _WAITS_BUFFER, 2)


def samples_in(size: int, options: Options) -> int:
    return size // _sample_bytes(options)


def rate_for_buffer(options: Options, size: int) -> float:
    """perf is woken when a buffer is half full, and the other half must last until it runs."""
    return samples_in(size, options) / 2 / _WAKING_SECONDS


def rate_for_timer(ticking_cpus: int) -> float:
    """Where a timer's interrupt takes as long as the period, as under emulation, a CPU does
    nothing else, and not even the order to slow down gets through. A nap costs about as much."""
    cost_ns = naps.nap_cost_ns()
    sharing = max(ticking_cpus, 1) if cost_ns > naps.EMULATED_NS else 1
    return max(_MOST_TIMER_SHARE * NS_PER_SECOND / cost_ns / sharing, _LOWEST_FOR_TIMER)


def ladder_rates(rates: Sequence[int], *, with_twin: bool, with_spare: bool) -> list[int]:
    """These, and those to which the last may have to fall."""
    steady, cpus = rates[-1], procfs.cpu_count()
    count = max(with_spare, sum(cpus > least for least in _CPUS_FOR_A_SLOWER_RUNG))
    slower = (steady // 3 ** (step + 1) for step in range(count))
    return [*rates, *[steady] * with_twin, *filter(None, slower)]


def _sample_bytes(options: Options) -> int:
    return stack_copy_bytes(options) + KB


def _within_memory(options: Options, wanted: int, processes: int) -> int:
    """Together they get a quarter of the memory cap."""
    sharing = processes + 2 if options.measuring.extension else processes
    total = min(options.max_memory // 4 // processes, lockable_bytes(sharing) or options.max_memory)
    size = min(max(wanted, _SMALLEST_BUFFER), _LARGEST_BUFFER)
    while size * procfs.cpu_count() > total and size > _SMALLEST_BUFFER:
        size //= 2
    return size
