"""The manual's example of a step: one module and one line make a whole job."""

import json
import re

import curated
import pytest
import tiny
from places import ROOT

from nearfield import flows
from nearfield.core import curation
from nearfield.core.job import kinds
from nearfield.flows.scheduling.forms import form_schema
from nearfield.flows.scheduling.prefect_file import prefect_file

MODULE, LINE = re.findall(r"```py\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)
TEXTS = {"long": "word " * 100, "short": "Hello.", "middle": "word " * 20}


@pytest.fixture
def job(tmp_path, monkeypatch):
    (tmp_path / "length.py").write_text(MODULE)
    monkeypatch.setattr(curation, "__path__", [*curation.__path__, str(tmp_path)])
    job = eval(LINE, vars(kinds))
    monkeypatch.setitem(kinds.JOBS, job.name, job)
    return job


def test_its_command_writes_a_corpus_with_an_account(job, curate, cli, tmp_path):
    summary, out = curate("drop-short", TEXTS, "--min-bytes", 50).json, tmp_path / "out"
    assert (summary["documents"], summary["kept"]) == (3, 2)
    assert curated.ids(out) == ["long", "middle"]
    place = {"file": str(tmp_path / "corpus.jsonl"), "line": 2}
    assert curated.removed(out) == [{"document_id": "short", "reason": "drop-short"} | place]
    assert json.loads((out / "pipeline.json").read_text())["settings"]["min_bytes"] == 50
    assert "--min-bytes" in (out / "report.html").read_text()
    assert "--min-bytes was 50 and is now 200" in curate("drop-short", TEXTS).err
    assert curated.ids(out) == ["long"]
    assert cli("gc", out, "--json").json["not_understood"] == []
    assert cli("verify", out).code == 0
    assert curate("dedup", out, out="next").json["documents"] == 1
    curate("drop-short", TEXTS, "--min-bytes", 0).refused("--min-bytes")


def test_no_other_job_takes_its_folder(job, curate, monkeypatch):
    assert curate("drop-short", TEXTS).code == 0
    other = kinds.step_job("other", "length:DropShort", "The same under another name.")
    monkeypatch.setitem(kinds.JOBS, other.name, other)
    curate("other", TEXTS).refused("drop-short", "another folder")
    curate("dedup", TEXTS).refused("another job's")


def test_it_has_a_flow_a_form_and_deployments(job, tmp_path):
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", TEXTS)
    with flows.no_server():
        assert flows.drop_short([corpus], tmp_path / "out", {"min_bytes": 7}).kept == 2
    form = form_schema(job)
    assert form["required"] == ["inputs", "out"]
    assert form["definitions"]["LengthSettings"]["properties"]["min_bytes"]["default"] == 200
    assert "entrypoint: nearfield.flows.curation.drop_short" in prefect_file()
