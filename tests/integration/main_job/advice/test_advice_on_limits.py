"""A limit of ours spoils a profile. It is raised as the verdict advises, and the finding goes."""

import subprocess

import pytest

pytestmark = pytest.mark.slow

FUNCTIONS = 400_000
SPIN = "void spin() { for (volatile long n = 0; n < 2e8; n++); } int main() { spin(); }"


@pytest.fixture(scope="module")
def giant(db01, tmp_path_factory):
    """A program with so many symbols that perf script needs 100 MB to read them."""
    folder = tmp_path_factory.mktemp("giant")
    (folder / "main.c").write_text(SPIN)
    names = (f"f{number:090}" for number in range(FUNCTIONS))
    lines = (f".type {name}, @function\n{name}: nop\n" for name in names)
    (folder / "rest.s").write_text("".join(lines))
    command = ["gcc", "-Wa,--noexecstack", "-o", "giant", "main.c", "rest.s"]
    subprocess.run(command, cwd=folder, check=True)
    return db01.put("/usr/local/bin/giant", folder / "giant")


def test_more_memory_lets_perf_script_read_to_the_end(giant, run):
    words = ("--launch", f"shares 1000; {giant}", "--frequency", "199")
    cut = run(*words, "--max-memory", "80M", status=None)
    assert "cut_off" not in cut.findings, "There is no file that could be saved again."
    assert "Raise --max-memory" in cut.findings["partly_read"]["fix"]
    assert cut.findings["partly_read"]["grade"] == "degraded"
    assert "sixty" in cut.shares()

    whole = run(*words, "--max-memory", "1G")
    assert whole.findings.keys().isdisjoint({"partly_read", "ended_early"})
    assert "spin" in whole.shares()
