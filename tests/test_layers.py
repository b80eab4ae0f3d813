import ast
import re
import subprocess
import sys
from collections import Counter
from importlib import import_module

import pytest
from places import ROOT

LAYERS = ["cli", "flows", "tasks", "core", "storage"]
STAGES = ["chunk", "embed", "search", "update", "publish", "use"]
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


def test_jobs_without_a_model_import_no_torch():
    assert "torch" not in loaded_by("import nearfield.cli.curation, nearfield.flows.curation")


def test_kernels_import_no_pydantic():
    modules = ["search.cpu.backend", "search.device.backend", "embed.encoder"]
    code = "\n".join(f"import nearfield.core.retrieval.{module}" for module in modules)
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


def test_a_stage_imports_only_earlier_stages():
    package = ROOT / "core" / "retrieval"
    assert {path.parent.name for path in package.glob("*/__init__.py")} == set(STAGES)
    # The estimate spans all stages. The package's other modules serve them, and import none.
    for path in set(package.rglob("*.py")) - {package / "estimate.py", package / "__init__.py"}:
        own = path.relative_to(package).parts[0]
        later = STAGES[STAGES.index(own) + 1 :] if own in STAGES else STAGES
        forbidden = {("core", "retrieval", name) for name in [*later, "estimate"]}
        assert not forbidden & {name[:3] for name in imports_of(path)}, path
        assert ("core", "nemo") not in {name[:2] for name in imports_of(path)}, path


def test_storage_names_no_flag():
    for path in (ROOT / "storage").rglob("*.py"):
        assert not re.findall(r"--[a-zA-Z][\w-]*", path.read_text()), path


def test_no_folder_is_a_heap():
    paths = (
        path for top in [*LAYERS, "tests", "benchmarks"] for path in ROOT.glob(f"{top}/**/*.py")
    )
    [(folder, files)] = Counter(path.parent for path in paths).most_common(1)
    assert files <= 20, folder


def test_the_tests_mirror_the_source():
    for path in ROOT.glob("tests/**/test_*.py"):
        assert (ROOT / path.parent.relative_to(ROOT / "tests")).is_dir(), path
