"""Outliers, the fleet's flame graph, and the controller's side of what hosts send."""

import json
import random
import shutil
import subprocess
import sys
from collections import Counter
from importlib.util import MAGIC_NUMBER
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from profremote.contract.messages import Result
from profremote.contract.options import Options
from profremote.contract.shapes import checked
from profremote.errors import ProfremoteError
from profremote.fleet.inventory.hosts import Access, Host
from profremote.fleet.pages.outliers import find_outliers
from profremote.fleet.results.download import accepted
from profremote.fleet.results.run_folder import RunFolder, folder_name
from profremote.fleet.run.fetch_hint import with_fetch_hint
from profremote.fleet.run.plan import Plan, wave_size
from profremote.fleet.transport import payload
from profremote.profile.digest import overview
from profremote.profile.digest.shares import Shares, precision
from profremote.profile.model import CPU_TIME, Frame, Labels, Module, Profile
from profremote.recorder.session import results

FORMATS = Path(__file__).parents[2] / "fixtures/formats"
USUAL = {"main;query;parse": 50, "main;query;fetch": 30, "main;flush": 15, "main;log": 5}


def profile_of(counts):
    """A function called `?` has no name."""
    profile = Profile()
    profile.add_metric(CPU_TIME)
    module = profile.modules.intern(Module("/usr/sbin/mysqld"))
    for stack, count in counts.items():
        frames = (profile.frames.intern(Frame(one.strip("?"), module)) for one in stack.split(";"))
        stack = profile.stacks.intern(tuple(frames))
        profile.add_sample(stack, profile.labels.intern(Labels()), [count * 1000], None, count)
    return profile


def outliers_among(odd, peers=19, samples=1000, seed=0):
    chance = random.Random(seed)
    mixes = {"odd": odd} | {f"db{number}": USUAL for number in range(peers)}
    shares = {}
    for name, mix in mixes.items():
        profile = profile_of(Counter(chance.choices(list(mix), list(mix.values()), k=samples)))
        shares[name] = Shares.of(profile, precision(profile))
    return [(one.host, one.function, one.inclusive) for one in find_outliers(shares)]


@pytest.mark.parametrize("samples", [30, 300])
def test_chance_alone_makes_no_outlier(samples):
    assert [one for seed in range(10) for one in outliers_among(USUAL, 19, samples, seed)] == []


@pytest.mark.parametrize("peers", [2, 19])
def test_a_hot_function_is_named_and_not_its_callers(peers):
    assert outliers_among(USUAL | {"main;flush;sync;spin": 40}, peers) == [("odd", "spin", False)]


def test_time_that_is_spread_thinly_is_laid_at_its_caller():
    thin = {f"main;query;filesort;step{number}": 2 for number in range(25)}
    assert outliers_among(USUAL | thin) == [("odd", "filesort", True)]


def test_a_lack_of_symbols_or_of_peers_makes_no_outlier():
    assert outliers_among({"?;?": 100}) == []
    assert outliers_among({"main;spin": 100}, peers=1) == []


@settings(max_examples=40)
@given(
    st.dictionaries(
        st.lists(st.sampled_from("abc"), min_size=1, max_size=6).map(";".join),
        st.integers(1, 1000),
        min_size=1,
        max_size=80,
    )
)
def test_the_overview_is_small_and_moves_no_weight_to_a_wrong_caller(counts):
    small = overview.overview(overview.by_function(profile_of(counts), "db01"), 10_000)
    shown = {
        tuple(small.frames[frame].function for frame in small.stacks[stack]): count
        for stack, count in zip(small.samples.stack, small.samples.count, strict=True)
    }
    whole = {tuple(stack.split(";")): count for stack, count in counts.items()}

    def under(stacks, path):
        return sum(count for stack, count in stacks.items() if stack[: len(path)] == path)

    assert len(shown) <= overview.FEWEST_ROWS
    assert sum(small.samples.weights[0]) == 1000 * sum(counts.values())
    for path in {stack[:depth] for stack in shown for depth in range(len(stack) + 1)}:
        assert overview.REST in path or under(shown, path) == under(whole, path)
    assert len(whole) > overview.FEWEST_ROWS or shown == whole


@pytest.mark.parametrize(
    ("serial", "size"), [("", 10), ("3", 3), ("99", 10), ("25%", 2), ("1%", 1), ("100%", 10)]
)
def test_the_size_of_a_wave(serial, size):
    assert wave_size(serial, 10) == size


@given(st.text(max_size=300) | st.sampled_from(["..", "a/../b", "run.json", ".partial"]))
def test_any_host_name_gives_one_harmless_folder(name):
    folder = folder_name(name)
    assert 0 < len(folder.encode()) < 230
    assert "/" not in folder and not folder.startswith(".") and folder != "run.json"


def taken(fields):
    return accepted(checked(Result, fields, "result"), Options())


def test_stored_runs_and_results_still_open(tmp_path):
    shutil.copy(FORMATS / "run-v1.json", tmp_path / "run.json")
    statuses = {one.name: one.status for one in RunFolder(tmp_path).outcomes()}
    assert statuses == {"db01": "done", "127.0.0.1": "failed"}

    (tmp_path / "profremote-result-x").mkdir(mode=0o700)
    shutil.copy(FORMATS / "result-v1.json", tmp_path / "profremote-result-x/result.json")
    (stored,) = results.list_results(tmp_path)
    assert "report.txt" in (file["name"] for file in taken(stored.to_json()).files)


@settings(max_examples=60)
@given(st.data())
def test_a_malformed_result_is_refused_or_made_plain(data):
    fields = json.loads((FORMATS / "result-v1.json").read_text())
    summary = fields["summary"]
    part = data.draw(st.sampled_from([fields, summary, fields["files"][0], summary["verdict"]]))
    anything = st.none() | st.floats() | st.integers() | st.text() | st.sampled_from([[], {}, [{}]])
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(anything)
    try:
        result = taken(fields)
    except ProfremoteError as error:
        assert error.code == "protocol"
    else:
        assert json.dumps(result.summary, allow_nan=False)
        names = [file["name"] for file in result.files]
        assert all(Path(name).name == name and name[0] != "." for name in names)


def test_the_advised_fetch_reaches_the_host_as_the_run_did():
    plan = Plan(Host("db01", {"ansible_user": "ops", "ansible_port": 2222}), Options(work_dir="/x"))
    access = Access(private_key="my key", become_password="secret")
    lost = ProfremoteError("Gone.", code="connection_lost")
    advised = "fetch --hosts ops@db01:2222 -o out --private-key 'my key' -K --work-dir /x`"
    assert advised in with_fetch_hint(lost, plan, access, Path("out")).fix


def test_the_payload_is_cached_and_a_damaged_cache_is_not_sent(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(payload, "_sent_compiled", iter(range(3)))

    def afresh(magic):
        payload._cached.cache_clear()
        return payload.payload_for(magic)

    compiled = afresh(MAGIC_NUMBER.hex())
    (cached,) = (tmp_path / "profremote").iterdir()
    assert afresh(MAGIC_NUMBER.hex()) == compiled
    cached.write_bytes(cached.read_bytes()[:-100])
    (tmp_path / "bundle").write_bytes(afresh(MAGIC_NUMBER.hex()))
    probe = "import sys; sys.path[:0] = ['bundle']; import profremote.units as m; print(m.__file__)"
    loaded = subprocess.check_output([sys.executable, "-IS", "-c", probe], cwd=tmp_path, text=True)
    assert loaded.endswith("bundle/profremote/units.pyc\n")
    assert b"profremote/units.pyc" not in afresh("of another Python")
