"""`--by query` and `--query`, on the command line."""

import shlex

import pytest

from profremote.profile.diagnosis.evidence import Shares
from profremote.profile.diagnosis.queries import query_claims
from profremote.profile.diagnosis.ranking import conclude
from tests.unit.recorder.observers.queries.simulation import (
    LOOKUP,
    SCAN,
    UPDATE,
    Step,
    shop,
    simulate,
)
from tests.unit.support import cli, column, cpu_profile, report, saved, text_report


@pytest.fixture(scope="module")
def profile():
    return shop(seconds=10)[0]


def groups(*arguments):
    return {row["name"]: row for row in report(*arguments, "--by", "query")["groups"]}


def test_the_report_has_statements_and_locks(profile):
    rows = text_report(profile).rows

    assert rows[rows.index("By query") + 3].endswith(SCAN)
    assert any(row.endswith("row lock on stock") for row in rows)
    assert f"waiting in {UPDATE}" in rows


@pytest.mark.parametrize("pattern", [SCAN, "from ORDERS", "* FROM", r"orders.*note"])
def test_a_statement_is_chosen_by_its_text_or_a_pattern(profile, pattern):
    known = groups(profile)[SCAN]["known"]
    assert column(report(profile, "--query", pattern)) == {"handler::ha_rnd_next": known}


@pytest.mark.parametrize("pattern", ["DELETE", "(", UPDATE])
def test_a_statement_without_samples_is_an_error(profile, pattern):
    assert "--by query" in text_report(profile, "--query", pattern, status=2).errors


def test_a_filter_leaves_only_what_is_known(profile):
    whole, part = groups(profile), groups(profile, "--to", "5s")

    assert whole[LOOKUP]["estimated"]
    assert whole[LOOKUP]["total"] > 10 * whole[LOOKUP]["known"]
    assert not part[SCAN]["estimated"]
    assert part[SCAN]["total"] == part[SCAN]["known"] < whole[SCAN]["known"]


def test_hosts_add_up_whether_polled_or_not(profile, tmp_path):
    others = shop(seconds=10, host="db02")[0], cpu_profile({"main": 500}, host="web01")
    paths = [saved(tmp_path, f"{n}.json.gz", one) for n, one in enumerate((profile, *others))]
    one, fleet = groups(profile)[SCAN], groups(*paths)[SCAN]

    assert fleet["total"] == 2 * one["total"]
    assert fleet["margin"] == pytest.approx(2**0.5 * one["margin"])
    assert groups(*paths, "--host", "db02")[SCAN] == one


def test_export_and_diff_take_a_statement(profile, tmp_path):
    before, after = (saved(tmp_path, f"{name}.json.gz", profile) for name in "ab")

    folded = cli("export", before, "--format", "folded", "--query", "orders").rows
    assert [row.rpartition(" ")[0][-11:] for row in folded] == ["ha_rnd_next"]
    assert "purge" not in cli("diff", before, after, "--query", "orders").text


def test_a_profile_of_no_database_says_so():
    profile = cpu_profile({"main": 500})

    assert "By query" not in text_report(profile).text
    assert "No database's sessions were polled" in text_report(profile, "--by", "query").text


@pytest.mark.parametrize("text", [SCAN, "ALTER TABLE t FORCE", "autovacuum: VACUUM t", "do ?"])
def test_explain_is_advised_only_where_it_works(text):
    profile = shop(seconds=10)[0]
    for one in profile.recordings[0].observed["queries"]["servers"][0]["statements"]:
        one["text"] = text if one["text"] == SCAN else one["text"]
    (claim,) = (one for one in query_claims(profile, Shares()) if one.code == "hot_statement")

    assert ("EXPLAIN" in claim.next_step) == (text == SCAN)


def test_a_statement_without_samples_is_not_taken_for_a_longer_one(tmp_path):
    profile = shop(seconds=2)[0]
    (server,) = profile.recordings[0].observed["queries"]["servers"]
    shorter = SCAN[:-4]
    server["statements"].append(server["statements"][-1] | {"text": shorter})
    path = saved(tmp_path, "a.json.gz", profile)

    assert "No sample is known" in cli("report", path, "--query", shorter, status=2).errors
    assert report(path, "--query", shorter[:-2])["total"]


def test_the_advised_query_is_that_statement_alone(tmp_path):
    start = f"SELECT {'a_column, ' * 20}id FROM orders WHERE id = ?"
    steps = [Step(f"{start} {end}", ms, "scan") for end, ms in (("AND a", 400), ("OR b", 90))]
    profile = simulate(steps, seconds=4, seed=1)[0]
    (advice,) = (one["next_step"] for one in conclude(profile) if one["code"] == "hot_statement")
    words = shlex.split(advice.partition("report PATH")[2].rpartition("` has")[0])
    path = saved(tmp_path, "a.json.gz", profile)

    assert report(path, *words)["total"] == report(path, "--query", f"{start} AND a")["total"]
