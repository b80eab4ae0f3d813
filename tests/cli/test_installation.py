import json
import subprocess
import tomllib
from importlib.metadata import version

from places import ROOT
from servers import program


def test_every_folder_of_source_is_in_the_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    layers = {name.split(".")[1] for name in listed}
    folders = {path.parent for layer in layers for path in (ROOT / layer).rglob("*.py")}
    assert {".".join(["nearfield", *one.relative_to(ROOT).parts]) for one in folders} == set(listed)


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
