#!/usr/bin/python3
"""operf, opcontrol, opreport and ophelp, for hosts that cannot run the real ones.

It keeps their messages, signals and files. The reports are real ones of tests/programs/split.cpp,
scaled to the CPU time that passed. /etc/oprofile-fault may hold `no_pmu`, `first_thread_only`,
`bad_end`, `unreadable` or `no_call_graph`.
"""

import glob
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

RECORDED = Path("/usr/local/share/oprofile")
SETTINGS = Path("/root/.oprofile/daemonrc")
DRIVER = Path("/dev/oprofile/cpu_type")
FAULT = "".join(path.read_text().strip() for path in Path("/etc").glob("oprofile-fault"))
NAME, WORDS = Path(sys.argv[0]).name, sys.argv[1:]
SESSION = Path(next((w.partition("=")[2] for w in WORDS if w.startswith("--session-dir=")), "."))


def cpu_seconds(pid="[0-9]*"):
    found = {}
    first_only = FAULT == "first_thread_only"
    for path in glob.glob(f"/proc/{pid}/task/{pid}/stat" if first_only else f"/proc/{pid}/stat"):
        try:
            found[path.split("/")[2]] = (
                int(Path(path).read_text().rpartition(") ")[2].split()[11]) / 100
            )
        except OSError:
            continue
    return found


def sample(pid, started):
    """Until a signal's handler ends it. The samples appear only after that."""
    stopped = []
    before = now = cpu_seconds(pid)
    signal.signal(signal.SIGINT, lambda *_: stopped.append(True))
    started()
    while not stopped:
        time.sleep(0.02)
        now = {**now, **cpu_seconds(pid)}
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    time.sleep(0.3)
    (SESSION / "samples").mkdir()
    shutil.copy(RECORDED / "operf.log", SESSION / "samples")
    rows = (f"{one} {seconds - before.get(one, 0)}\n" for one, seconds in now.items())
    (SESSION / "samples/current").write_text("".join(rows))


def operf():
    if FAULT == "no_pmu":
        sys.exit("Your kernel's Performance Events Subsystem does not support your processor type.")
    if "--version" in WORDS:
        return
    if not any(word.startswith("--events=CPU_CLK_UNHALTED:") for word in WORDS):
        sys.exit("Cannot find event")
    if os.geteuid() and "--callgraph" in WORDS:
        sys.exit("perf_event_open failed with Permission denied")
    print(f"operf: Press Ctl-c or 'kill -SIGINT {os.getpid()}' to stop profiling", flush=True)
    time.sleep(0.3)
    pid = WORDS[WORDS.index("--pid") + 1] if "--pid" in WORDS else "[0-9]*"
    sample(pid, lambda: print("operf: Profiler started", file=sys.stderr))
    if FAULT == "bad_end":
        sys.exit("operf-read process ended abnormally")
    print("\nProfiling done.", file=sys.stderr)


def oprofiled():
    Path("/proc/self/comm").write_text("oprofiled")
    sample("[0-9]*", lambda: (SESSION / "lock").write_text(str(os.getpid())))
    (SESSION / "lock").unlink()


def opcontrol():
    DRIVER.parent.mkdir(exist_ok=True)
    DRIVER.touch()
    if any(word.startswith("--session-dir") for word in WORDS):
        SETTINGS.parent.mkdir(exist_ok=True)
        SETTINGS.write_text(f"SESSION_DIR={SESSION}\n")
    lock = SESSION / "lock"
    if "--start" in WORDS:
        subprocess.Popen(["/usr/local/bin/oprofiled", *WORDS], start_new_session=True)
        while not lock.exists():
            time.sleep(0.02)
    if "--shutdown" in WORDS and lock.exists():
        os.kill(int(lock.read_text()), signal.SIGINT)
        while lock.exists():
            time.sleep(0.02)
    if "--deinit" in WORDS:
        shutil.rmtree(DRIVER.parent)


def opreport():
    if "--version" in WORDS:
        return print("opreport: oprofile 1.5.0git compiled on a day")
    if FAULT == "unreadable" or (FAULT == "no_call_graph" and "--callgraph" in WORDS):
        sys.exit("opreport error: std::bad_alloc")
    only = [pid for word in WORDS if word.startswith("tgid:") for pid in word[5:].split(",")]
    files = SESSION.glob("samples/current")
    rows = [line.split() for file in files for line in file.read_text().splitlines()]
    seconds = sum(float(used) for pid, used in rows if pid in only or not only)
    if not seconds:
        sys.exit("error: no sample files found: profile specification too strict ?")
    if "--xml" not in WORDS:
        return print((RECORDED / "symbols.txt").read_text())
    xml = (RECORDED / "callgraph.xml").read_text()
    speed, period, total = re.search(
        r'mhz="(.*?)".*setupcount="(\d+)".*?<count>\s(\d+)', xml, re.S
    ).groups()
    scale = seconds * float(speed) * 1e6 / int(period) / int(total)
    return print(re.sub(r"(?<=<count>\s)\d+", lambda count: str(round(int(count[0]) * scale)), xml))


def ophelp():
    print("CPU_CLK_UNHALTED:100000:0:1:1")


with open("/var/log/oprofile-calls", "a") as calls:
    print(NAME, *WORDS, file=calls)
globals()[NAME]()
