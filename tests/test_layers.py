import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib import import_module
from itertools import takewhile
from operator import eq

import pytest
from places import ROOT

LAYERS = ["cli", "flows", "tasks", "core", "storage"]
STAGES = ["chunk", "vectors", "maps", "update", "publish", "use", "nemo"]
JOBS = ["retrieval", "curation", "speech", "evaluation", "checkpoints"]
HEAVY = {"prefect", "dask", "torch", "pydantic", "faiss", "numba", "transformers", "pyarrow"}


def imports_of(path):
    """The full name that each import in a file reaches, from its layer or its library on."""
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            for alias in node.names:
                yield (*base, *filter(None, (node.module or "").split(".")), alias.name)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    forbidden = {"nearfield", *LAYERS[: LAYERS.index(layer)]}
    if layer in ("core", "storage"):
        forbidden |= {"prefect", "prefect_dask", "dask", "distributed"}
    paths = list((ROOT / layer).rglob("*.py"))
    assert paths
    for path in paths:
        assert not forbidden & {name[0] for name in imports_of(path)}, path


def loaded_by(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    return HEAVY & set(output.stdout.splitlines()[-1].split())


def test_packages_export_lazily():
    assert loaded_by("import nearfield.flows, nearfield.storage, nearfield.core.retrieval") == set()


def test_settings_import_no_torch():
    assert loaded_by("from nearfield.core.retrieval import KnnSettings") == {"pydantic"}


def test_dedup_without_a_server_imports_neither_prefect_nor_torch(corpus, tmp_path):
    arguments = ["dedup", str(corpus), "--out", str(tmp_path / "out"), "--no-server"]
    code = f"from nearfield.cli.main import main; assert not main({arguments})"
    assert loaded_by(code) == {"pydantic", "numba", "pyarrow"}


@pytest.mark.parametrize("flags", [[], ["--unit", "document"], ["--exclude-copies"]])
def test_a_map_with_nothing_to_do_imports_no_torch(flags, cli, corpus, tiny_flags, tmp_path):
    arguments = ["knn", corpus, "--out", tmp_path / "map", "--no-server", *tiny_flags, *flags]
    assert cli(*arguments).code == 0
    code = f"from nearfield.cli.main import main; assert not main({list(map(str, arguments))})"
    assert loaded_by(code) == {"pydantic", "numba", "pyarrow"}


def test_torch_is_asked_for_gpus_only_where_a_driver_is():
    code = "import nearfield.core.compute.device_names as d; d._has_a_driver = lambda: {}; "
    code += "d.resolve_devices('auto')"
    assert [loaded_by(code.format(found)) for found in (False, True)] == [set(), {"torch"}]


def test_kernels_import_no_pydantic():
    modules = ["search.cpu.backend", "search.device.backend", "embed.encoder"]
    code = "\n".join(f"import nearfield.core.{module}" for module in modules)
    assert loaded_by(code) == {"torch", "numba"}


@pytest.mark.parametrize("command", [["--help"], ["show", "DIR", "0"], ["verify", "DIR"]])
def test_reading_commands_import_nothing_heavy(built, command):
    arguments = [str(built) if word == "DIR" else word for word in command]
    assert loaded_by(f"from nearfield.cli.main import main; assert not main({arguments})") == set()


@pytest.mark.parametrize(
    "package",
    [
        "flows",
        "storage",
        "core.retrieval",
        "core.speech",
        "core.evaluation",
        "core.checkpoints",
        "core.curation",
    ],
)
def test_every_public_name_resolves(package):
    module = import_module(f"nearfield.{package}")
    assert all(callable(getattr(module, name)) for name in module.__all__)


def module_of(name):
    """The longest start of an imported name that is a module or a package of ours."""
    starts = (name[:length] for length in range(len(name), 0, -1))
    paths = ((start, ROOT.joinpath(*start)) for start in starts if start[0] in LAYERS)
    return next((one for one, at in paths if at.is_dir() or at.with_suffix(".py").exists()), None)


def imports_between_modules():
    for path in (path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")):
        own = path.relative_to(ROOT).with_suffix("").parts
        yield from ((own, other) for other in map(module_of, imports_of(path)) if other)


def test_no_packages_form_a_cycle():
    """In each package, its own modules and packages can be put in an order, at any depth."""
    graph = defaultdict(set)
    for own, other in imports_between_modules():
        other += ("__init__",) * ROOT.joinpath(*other).is_dir()
        shared = sum(takewhile(bool, map(eq, own, other)))
        # Only editors see what `flows/__init__.py` imports.
        if own != other and own != ("flows", "__init__"):
            graph[own[: shared + 1]].add(other[: shared + 1])
    assert len(graph) > 100
    TopologicalSorter(graph).prepare()


def test_a_job_is_imported_only_by_its_exports_and_never_by_what_jobs_share():
    for own, other in imports_between_modules():
        if own[0] == other[0] == "core" and other[1:] and other[1] in set(JOBS) - {own[1]}:
            assert own[1] in (*JOBS, "refresh") and not other[2:], (own, other)


def test_a_stage_of_a_map_imports_only_earlier_stages():
    assert {path.parent.name for path in ROOT.glob("core/retrieval/*/__init__.py")} == set(STAGES)
    for own, other in imports_between_modules():
        stages = [one[2] for one in (own, other) if one[:2] == ("core", "retrieval") and one[2:]]
        if len(stages) == 2 and set(stages) <= set(STAGES):
            assert STAGES.index(stages[0]) >= STAGES.index(stages[1]), (own, other)


def test_the_tests_mirror_the_source():
    for path in ROOT.glob("tests/**/test_*.py"):
        assert (ROOT / path.parent.relative_to(ROOT / "tests")).is_dir(), path
