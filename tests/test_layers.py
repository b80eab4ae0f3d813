import ast
import subprocess
import sys
from importlib import import_module

import pytest
from places import ROOT

LAYERS = ["cli", "flows", "tasks", "core", "storage"]
HEAVY = {"prefect", "dask", "torch", "pydantic", "faiss", "numba", "transformers", "pyarrow"}


def imports_of(path):
    """The layer or the library that each import in a file reaches."""
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            for alias in node.names:
                yield [*base, *(node.module or alias.name).split(".")][0]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    forbidden = {"nearfield", *LAYERS[: LAYERS.index(layer)]}
    if layer in ("core", "storage"):
        forbidden |= {"prefect", "prefect_dask", "dask", "distributed"}
    paths = list((ROOT / layer).rglob("*.py"))
    assert paths
    for path in paths:
        assert not forbidden & set(imports_of(path)), path


def loaded_by(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    return HEAVY & set(output.stdout.splitlines()[-1].split())


def test_packages_export_lazily():
    assert loaded_by("import nearfield.flows, nearfield.storage, nearfield.core.retrieval") == set()


def test_settings_import_no_torch():
    assert loaded_by("from nearfield.core.retrieval import KnnSettings") == {"pydantic"}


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
    ["flows", "storage", "core.retrieval", "core.speech", "core.evaluation", "core.checkpoints"],
)
def test_every_public_name_resolves(package):
    module = import_module(f"nearfield.{package}")
    assert all(callable(getattr(module, name)) for name in module.__all__)
