import json
import subprocess
import sys
from importlib.metadata import version
from shutil import copy, copytree, ignore_patterns
from zipfile import ZipFile

from places import ROOT
from servers import program


def test_the_wheel_holds_all_of_the_source_and_nothing_else(tmp_path):
    layers, uncompiled = (
        ("cli", "core", "flows", "storage", "tasks"),
        ignore_patterns("__pycache__"),
    )
    for name in ("pyproject.toml", "README.md"):
        copy(ROOT / name, tmp_path)
    for folder in (*layers, "benchmarks"):
        copytree(ROOT / folder, tmp_path / folder, ignore=uncompiled)
    files = (path for layer in layers for path in (tmp_path / layer).rglob("*.*"))
    source = {f"nearfield/{path.relative_to(tmp_path)}" for path in files}
    subprocess.run([sys.executable, "-m", "build", "--wheel"], cwd=tmp_path, check=True)
    with ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == source


def test_the_version(cli):
    assert cli("--version").out.strip() == version("nearfield")


def test_bash_completes_commands_and_flags(cli):
    def completed(*words):
        line = f"COMP_WORDS=(nearfield {' '.join(words)}); COMP_CWORD={len(words)}"
        call = "$(complete -p nearfield | sed 's/.*-F //; s/ .*//'); echo ${COMPREPLY[@]}"
        source = f"{script}\n{line}; {call}"
        return subprocess.run(
            [program("bash")], input=source, capture_output=True, text=True
        ).stdout

    script = cli("completion", "bash").out
    assert completed("doc") == "doctor\n"
    assert completed("knn", "--chunk") == "--chunk-size\n"


def test_doctor_finds_two_builds_of_faiss(cli, tmp_path, monkeypatch):
    found = cli("doctor", "--json").json
    assert f"faiss-cpu {version('faiss-cpu')}" in found["faiss"]["found"]
    assert found.keys() >= {"devices", "server", "disk"}
    (other := tmp_path / "faiss_gpu-1.7.2.dist-info").mkdir()
    (other / "METADATA").write_text("Metadata-Version: 2.1\nName: faiss-gpu\nVersion: 1.7.2\n")
    monkeypatch.syspath_prepend(tmp_path)
    clash = cli("doctor", "--json")
    assert (clash.code, "overwrite" in json.loads(clash.out)["faiss"]["found"]) == (1, True)
