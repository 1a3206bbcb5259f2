"""The fleet page is the same, wherever and whenever its hosts are digested."""

import json
import os
import random
import statistics
import subprocess
import sys
import zlib

import pytest

from profremote.fleet.pages import digests as pool
from profremote.fleet.pages.digest import read_packed, sharing
from profremote.fleet.pages.digests import Digests
from profremote.fleet.pages.fleet_page import write_page
from profremote.fleet.pages.outliers import _median_without, find_outliers
from profremote.fleet.results.run_folder import RunFolder
from profremote.profile import store
from profremote.profile.digest.overview import by_function, overview
from profremote.profile.digest.sending import MOST_SENT_BYTES, made_for_sending, received
from profremote.profile.merge import merge
from profremote.report.html_payload import encode_payload
from tests.browser.sites import FLAW, USUAL, fleet_run
from tests.unit.fleet.runs import SAMPLE_NS

NAMES = [f"db{number:02}" for number in range(16)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    hosts = {
        name: {"samples": USUAL | {f"only_{name}": 1}, "findings": [FLAW] * (name == "db02")}
        for name in NAMES
    }
    hosts["db05"] = {"samples": USUAL | {0x40: 50, "bad\udcff\n": 1}, "build": "aa"}
    hosts["db07"] = {"samples": USUAL | {"spin": 2000}}
    folder = RunFolder(fleet_run(tmp_path_factory.mktemp("fleet") / "run", hosts))
    (folder.path / "db03" / store.FILE_NAME).write_text("damaged")
    return folder


@pytest.fixture
def workers(monkeypatch):
    """Those that get started, on a machine with two cores."""
    started, start = [], subprocess.Popen
    monkeypatch.setattr(pool, "_cores", lambda: 2)
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(one := start(*a, **k)) or one
    )
    return started


def page_from(folder, digests):
    outliers = write_page(folder, folder.outcomes(), digests)
    assert [(one.host, one.function, one.share) for one in outliers] == [("db07", "spin", 50)]
    pages = [(folder.path / name).read_text() for name in ("index.html", "flamegraph.html")]
    assert "unpacked): db03." in pages[0]
    return pages


def made_here(folder):
    digests = Digests(folder, len(NAMES))
    for name in NAMES:
        digests.put(name, read_packed(str(folder.host_path(name)), name, len(NAMES)))
    return digests


def test_workers_give_the_same_page_in_any_order(folder, workers, monkeypatch):
    expected = page_from(folder, made_here(folder))
    assert not workers
    monkeypatch.setattr(pool, "_make_here", None)
    digests = Digests(folder, len(NAMES))
    for name in reversed(NAMES):
        digests.begin(name)
    assert page_from(folder, digests) == expected
    assert [one.returncode is not None for one in workers] == [True, True]


@pytest.mark.parametrize("python", [os.devnull, "/bin/false", "/bin/echo"])
def test_workers_that_fail_cost_only_time(folder, workers, monkeypatch, python):
    expected = page_from(folder, made_here(folder))
    monkeypatch.setattr(sys, "executable", python)
    assert page_from(folder, None) == expected


def test_a_worker_ends_with_its_controller(folder, workers):
    digests = Digests(folder, len(NAMES))
    digests.begin("db01")
    assert "only_db01" in digests.take("db01").functions
    workers[0].stdin.close()
    assert workers[0].wait() == 0
    digests.close()


def sent_by(folder, name):
    return made_for_sending(folder.host_path(name), len(NAMES))


def with_sent(folder, sent):
    digests = Digests(folder, len(NAMES))
    for name in reversed(NAMES):
        digests.begin(name, sent=sent.get(name) or sent_by(folder, name))
    return digests


def test_the_hosts_own_digests_give_the_same_page(folder, monkeypatch):
    expected, made, make = page_from(folder, made_here(folder)), [], Digests._make
    monkeypatch.setattr(Digests, "_make", lambda self, job: made.append(job[1]) or make(self, job))
    assert page_from(folder, with_sent(folder, {})) == expected
    assert made == ["db03"]


def test_a_digest_speaks_for_its_sender_alone(folder):
    figures, stored = parts_of(sent_by(folder, "db01"))
    stored["labels"]["host"], stored["recordings"][0]["host"] = ["db09"], "db09"
    small = received(joined(figures, stored), "db01").digest.overview
    assert {one.host for one in [*small.labels, *small.recordings]} == {"db01"}


def parts_of(sent):
    return list(map(json.loads, zlib.decompress(sent).splitlines()))


def joined(*parts):
    return zlib.compress("\n".join(map(json.dumps, parts)).encode())


def test_what_is_no_digest_is_made_here(folder):
    good = sent_by(folder, "db07")
    swollen = zlib.compress(zlib.decompress(good) + b" " * MOST_SENT_BYTES)
    pickled = read_packed(str(folder.host_path("db01")), "db01", len(NAMES))
    spoilt = [
        b"junk",
        good[:-1],
        swollen,
        pickled,
        joined([], {}),
        zlib.compress(b"[" * 9999 + b"\n"),
    ]
    assert [received(one, "db07") for one in spoilt] == [None] * len(spoilt)
    sent = dict(zip(NAMES[4:], spoilt, strict=False))
    assert page_from(folder, with_sent(folder, sent)) == page_from(folder, made_here(folder))


def places_in(value):
    for key in range(len(value)) if isinstance(value, list) else list(value):
        yield value, key
        if isinstance(value[key], (list, dict)):
            yield from places_in(value[key])


def test_a_wrong_value_anywhere_is_refused_or_does_no_harm(folder):
    peers = {name: received(sent_by(folder, name), name).digest for name in NAMES[6:10]}
    parts, refused = parts_of(sent_by(folder, "db05")), 0
    for holder, key in list(places_in(parts)):
        usual = holder[key]
        for wrong in (None, "x", -1, 1.0, 1e-320, 2**70, float("nan"), {}):
            holder[key] = wrong
            if not (reading := received(joined(*parts), "db05")):
                refused += 1
                continue
            digest = sharing(reading, {}).digest
            shares = {name: one.shares for name, one in (peers | {"db05": digest}).items()}
            assert ("db07", "spin") in [one[:2] for one in find_outliers(shares)]
            assert encode_payload(merge([digest.overview]), {})
        holder[key] = usual
    assert refused > 500


def test_each_host_is_set_against_the_median_of_the_others():
    chance = random.Random(0)
    for size in list(range(3, 12)) * 10:
        values = sorted(chance.randrange(6) / 7 for _ in range(size))
        for place, own in enumerate(values):
            others = values[:place] + values[place + 1 :]
            assert _median_without(values, own) == statistics.median(others)


def test_a_stack_that_is_stored_twice_loses_no_weight(folder):
    profile = store.load(folder.path / "db01" / store.FILE_NAME)
    profile.stacks.values[1] = profile.stacks[0]
    assert sum(overview(by_function(profile, "db01"), 16).samples.weights[0]) == 2001 * SAMPLE_NS
