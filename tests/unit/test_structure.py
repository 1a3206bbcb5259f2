"""What docs/architecture.md says of the source."""

import ast
import graphlib
import re
from collections import Counter

import grimp
import pytest

from profremote.contract.modes import MODES
from profremote.contract.options import SPECS, Options
from profremote.contract.profilers import PROFILERS
from profremote.contract.states import State
from profremote.contract.wording import flag
from profremote.recorder.profilers.perf.extension import Extension, extension_class
from tests.hosts import REPOSITORY

MANUAL = (REPOSITORY / "docs/run.md").read_text()
FOLDERS = sorted(path.parent for path in (REPOSITORY / "profremote").rglob("__init__.py"))


def test_no_modules_import_each_other():
    graph = grimp.build_graph("profremote", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_each_folder_says_what_it_is_for_and_what_it_may_import():
    for folder in FOLDERS[1:]:
        said = ast.get_docstring(ast.parse((folder / "__init__.py").read_text()))
        assert re.search("[Ii]mport", said), folder


def test_no_folder_holds_more_than_15_modules():
    modules = Counter(
        path.parent
        for top in ("profremote", "plugins", "benchmarks", "scripts", "tests")
        for path in (REPOSITORY / top).rglob("[a-z]*")
        if path.suffix in (".py", ".js")
    )
    assert {folder: count for folder, count in modules.items() if count > 15} == {}


def test_the_viewers_folders_import_one_way():
    layers = ["data", "analysis", "widgets", "ui", "views", "page", "main.js"]
    assets = REPOSITORY / "profremote/report/assets"

    def layer(path):
        return layers.index(path.resolve().relative_to(assets).parts[0])

    imports = [
        (path, path.parent / name)
        for path in assets.rglob("*.js")
        for name in re.findall(r'^(?:import |\} ).*from "(.+)";$', path.read_text(), re.MULTILINE)
    ]
    assert imports
    assert [(user, used) for user, used in imports if layer(used) > layer(user)] == []


@pytest.mark.parametrize("name", sorted(SPECS.keys() - {"workload_args"}))
def test_the_manual_has_each_option_as_it_is_declared(name):
    spec, default = SPECS[name], getattr(Options, name)
    spelling = flag(f"no_{name}" if default is True else name)
    row = re.search(rf"^\| `{spelling}(?: ([^`]*))?`[^|]*\|([^|]*)\|(.+\|)?$", MANUAL, re.MULTILINE)
    assert row or f"`{spelling}`" in MANUAL
    if row and "|" in spec.metavar and name != "profiler":
        assert row[1].replace("\\", "") == spec.metavar
    if row and row[3] and default and (stated := re.fullmatch(r" `?([\w/]+)`? ", row[2])):
        assert spec.parse(stated[1]) == default


def test_the_manual_has_no_option_that_is_gone():
    of_the_run = {"--yes", "--json", "--open"}
    declared = {flag(prefix + name) for name in SPECS for prefix in ("", "no_")} | of_the_run
    assert set(re.findall(r"^\| `(--[a-z-]+)", MANUAL, re.MULTILINE)) <= declared


def test_the_manual_has_each_profiler_and_state():
    assert all(f"`{name}`" in MANUAL for name in PROFILERS)
    architecture = (REPOSITORY / "docs/architecture.md").read_text()
    assert all(f"`{state.name}`" in architecture for state in State)


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_has_its_recording(mode):
    assert issubclass(extension_class(Options(mode=mode)), Extension)
