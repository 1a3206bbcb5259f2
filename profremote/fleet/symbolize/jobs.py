"""Names the frames of a finished run, on its hosts or on this machine, and rewrites its files."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from profremote.contract.client.channel import Channel
from profremote.contract.findings import GOOD, Finding, of_symbols
from profremote.contract.findings.catalogue import explains_missing_debuginfo
from profremote.contract.messages import Build, Modules, Survey, Symbolize, Symbolized
from profremote.contract.options import Options
from profremote.contract.protocol import MAX_PAYLOAD_BYTES
from profremote.contract.shapes import ProtocolError, understanding
from profremote.errors import ProfremoteError, UsageError
from profremote.exchange.paths import no_profile_in
from profremote.fleet.inventory.hosts import Access, Host
from profremote.fleet.inventory.select import select_hosts
from profremote.fleet.pages.places import carry_place
from profremote.fleet.provisioning.provision import Conversation, agrees, install_debuginfo
from profremote.fleet.symbolize.debug_folder import DebugFolder
from profremote.fleet.transport.connect import connect
from profremote.packages.installer import MAX_UNASKED_BYTES
from profremote.packages.wanted import wants_dwarf
from profremote.profile import store
from profremote.profile.diagnosis.ranking import conclude
from profremote.profile.model import NATIVE, Module, Profile
from profremote.profile.unnamed import NOTABLE_SHARE
from profremote.report.files import HTML_REPORT, write_reports
from profremote.symbols.debuginfod import Client
from profremote.symbols.resolve import resolve
from profremote.symbols.servers import check_addresses, configured_servers
from profremote.symbols.weights import stack_weights
from profremote.text import name_some
from profremote.units import format_size

LOCALLY = "Or name it on this machine, with --debuginfo-from DIR or --debuginfod-urls URL."
Ask = Callable[[str], bool]
"""Puts a question to a person. Without one, downloads go on up to their usual limit."""


@dataclass
class Job:
    """One host's folder, and what became of it. Profiles are loaded only while they are needed."""

    folder: Path
    host: str
    modules: list[Module]
    """Those that are files with a build-id."""
    lacking: list[Module]
    """Those of them with unnamed frames."""
    unnamed_before: float
    unnamed_after: float
    findings: list[Finding]
    frames_named: int = 0
    rewritten: bool = False
    error: ProfremoteError | None = None
    warnings: list[Finding] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        """It could not be tried, or it is spoilt by unnamed code and gained next to nothing."""
        flaws = (one for one in self.findings if one.grade != GOOD)
        spoilt = any(one.is_a(of_symbols.UNKNOWN_SYMBOLS) for one in flaws)
        gained = self.unnamed_before - self.unnamed_after >= NOTABLE_SHARE
        return bool(self.error) or (spoilt and not gained)

    def load(self) -> Profile:
        return store.load(self.folder / store.FILE_NAME)


def find_jobs(path: Path) -> list[Job]:
    """`path` is a run folder, or the folder of one of its hosts."""
    folder = path.parent if path.name == store.FILE_NAME else path
    files = list(folder.glob(store.FILE_NAME)) or sorted(folder.glob(f"*/{store.FILE_NAME}"))
    if not files:
        fix = "Name the folder of one run, such as profiles/latest."
        if path.exists():
            raise no_profile_in(path, fix)
        raise UsageError(f"There is no folder {path}.", fix)
    return [_job_for(file.parent.resolve(), store.load(file)) for file in files]


def _job_for(folder: Path, profile: Profile) -> Job:
    unnamed = {profile.modules[frame.module] for frame in profile.frames if not frame.function}
    modules = [
        module
        for module in profile.modules
        if module.kind == NATIVE and module.build_id and module.path.startswith("/")
    ]
    host = next((one.host for one in profile.recordings if one.host), folder.name)
    share = _unnamed_share(profile)
    lacking = [module for module in modules if module in unnamed]
    return Job(folder, host, modules, lacking, share, share, profile.verdict.findings)


def symbolize_here(jobs: Sequence[Job], options: Options, ask: Ask | None = None) -> None:
    check_addresses(options)
    with tempfile.TemporaryDirectory(prefix="profremote-") as name:
        scratch = Path(name)
        # This machine's own servers are not told of another machine's build-ids unasked.
        servers = configured_servers(options) if options.debuginfod_urls else []
        downloads = scratch / "downloads"
        given = DebugFolder(scratch / "given")
        if options.debuginfo_from:
            build_ids = {module.build_id for job in jobs for module in job.modules}
            given.take(Path(options.debuginfo_from).expanduser(), build_ids)
        for job in jobs:
            job.warnings += given.warnings

        def name_all(most_bytes: int) -> int:
            client = Client(servers, downloads, patient=True, most_bytes=most_bytes)
            named = functools.partial(resolve, folders=[given.path], client=client, patient=True)
            for job in jobs:
                with _failure_kept(job):
                    before = job.load()
                    after = named(before, given.binaries_of(before), options, scratch)
                    _rewrite(job, before, after)
            return client.needed_bytes

        needed = name_all(MAX_UNASKED_BYTES if ask else 0)
        if ask and needed and ask(_question({"this machine": needed})):
            name_all(0)


def _question(needs: Mapping[str, int]) -> str:
    sizes = name_some([f"{format_size(size)} on {place}" for place, size in needs.items()])
    return f"The downloads from debuginfod take at least {sizes}. Go on?"


def symbolize_on_hosts(
    jobs: Sequence[Job],
    pattern: str,
    flags: Mapping[str, Any],
    access: Access,
    ui: Conversation,
    ask: Ask | None = None,
) -> list[Job]:
    """Returns the jobs that were taken on: a pattern or a limit may leave some out."""
    by_name = {job.host: job for job in jobs}
    hosts = {
        _with_fresh_attempt(host): by_name[host.name]
        for host in select_hosts(pattern or ",".join(by_name), access)
        if host.name in by_name
    }
    if not hosts:
        raise UsageError(
            f"None of the chosen hosts is in this run, which has {', '.join(list(by_name)[:10])}.",
            f"Check --hosts and -i. {LOCALLY}",
        )
    options = {host: Options.resolve(flags, host.variables, need_target=False) for host in hosts}
    for chosen in options.values():
        check_addresses(chosen)
    channels: dict[Host, Channel] = {}
    needs: dict[Host, tuple[Options, Modules]] = {}
    large: dict[Host, int] = {}

    def survey(host: Host) -> None:
        job = hosts[host]
        channels[host] = connect(host, access)
        wanted = job.modules if wants_dwarf(options[host]) else job.lacking
        builds = [Build(module.path, module.build_id) for module in wanted]
        needs[host] = options[host], channels[host].request(Survey(builds), Modules)

    def name(host: Host, agreed: bool = False) -> None:
        most_bytes = 0 if agreed or not ask or agrees(host) else MAX_UNASKED_BYTES
        needed = _name_on_host(hosts[host], channels[host], options[host], most_bytes)
        if most_bytes and needed:
            large[host] = needed

    try:
        _for_each(hosts, hosts, survey, access.forks)
        with understanding("list of modules"):
            for host, warnings in install_debuginfo(needs, access, ui).items():
                hosts[host].warnings += warnings
        _for_each(needs, hosts, name, access.forks)
        if ask and large and ask(_question({host.name: size for host, size in large.items()})):
            _for_each(large, hosts, lambda host: name(host, agreed=True), access.forks)
    finally:
        for channel in list(channels.values()):
            channel.close()
    if pattern or access.limit:
        return list(hosts.values())
    for job in jobs:
        if job not in hosts.values():
            job.error = ProfremoteError("It is not in the inventory.", f"Check -i. {LOCALLY}")
    return list(jobs)


def _with_fresh_attempt(host: Host) -> Host:
    """A miss is remembered for the `profremote_debug_*` settings under which it happened, and the
    user believes that the symbols can be had by now."""
    attempt = {"profremote_debug_attempt": time.time_ns()}
    return dataclasses.replace(host, variables={**host.variables, **attempt})


def _for_each(
    chosen: Collection[Host], jobs: Mapping[Host, Job], work: Callable[[Host], None], forks: int
) -> None:
    def guarded(host: Host) -> None:
        with _failure_kept(jobs[host]):
            work(host)

    pool = ThreadPoolExecutor(forks)
    try:
        list(pool.map(guarded, list(chosen)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Closing the channels ends the rest.


@contextlib.contextmanager
def _failure_kept(job: Job) -> Iterator[None]:
    try:
        yield
    except ProfremoteError as error:
        job.error = error
    except OSError as error:
        job.error = ProfremoteError(f"Cannot rewrite {job.folder}: {error.strerror}.")


def _name_on_host(job: Job, channel: Channel, options: Options, most_bytes: int) -> int:
    """Returns what the downloads need, if that is more than their limit."""
    before = job.load()
    stored = (job.folder / store.FILE_NAME).read_bytes()
    if len(stored) > MAX_PAYLOAD_BYTES:
        limit = format_size(MAX_PAYLOAD_BYTES)
        raise ProfremoteError(f"A profile over {limit} cannot be sent to its host.", LOCALLY)
    answer = channel.request(Symbolize(options, stored, most_bytes), Symbolized)
    with tempfile.NamedTemporaryFile() as file:
        file.write(answer.payload)
        file.flush()
        with contextlib.suppress(UsageError):
            after = store.load(file.name)
            if after.samples.weights == before.samples.weights:
                _rewrite(job, before, after)
                return answer.needed_bytes
    raise ProtocolError("The host sent back a damaged profile, or another one.")


def _rewrite(job: Job, before: Profile, after: Profile) -> None:
    job.frames_named += len(_unnamed_places(before) - _unnamed_places(after))
    findings = after.verdict.findings
    if job.frames_named or job.warnings:
        findings = [one for one in findings if not explains_missing_debuginfo(one)]
    after.verdict.findings = list(dict.fromkeys([*findings, *job.warnings]))
    if job.frames_named and after.recordings[0].observed:
        after.recordings[0].conclusions = conclude(after)
    if after != before:
        # All are made before any is replaced, so that a full disk leaves the old set whole.
        with tempfile.TemporaryDirectory(prefix=".symbolize-", dir=job.folder) as staged:
            write_reports(after, Path(staged))
            carry_place(job.folder / HTML_REPORT, Path(staged, HTML_REPORT))
            # The profile goes last: until then, running this again redoes everything.
            for file in sorted(Path(staged).iterdir(), key=lambda f: f.name == store.FILE_NAME):
                with contextlib.suppress(FileNotFoundError):
                    file.chmod((job.folder / file.name).stat().st_mode)
                file.replace(job.folder / file.name)
        job.rewritten = True
    job.unnamed_after, job.findings = _unnamed_share(after), after.verdict.findings


def _unnamed_places(profile: Profile) -> set[tuple[str, int | None]]:
    unnamed = (frame for frame in profile.frames if not frame.function)
    return {(profile.modules[frame.module].path, frame.offset) for frame in unnamed}


def _unnamed_share(profile: Profile) -> float:
    weights = stack_weights(profile)
    unnamed = sum(
        weight
        for index, weight in weights.items()
        if (stack := profile.stacks[index]) and not profile.frames[stack[-1]].function
    )
    return unnamed / (weights.total() or 1)
