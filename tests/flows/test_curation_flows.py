"""The jobs that write a corpus: on a real server, on Dask workers, and through faults."""

import os
import random
import shutil
import signal

import curated
import faulty_run
import pipelines
import pyarrow.parquet as pq
import pytest
import tiny
import tiny_mmlu

from nearfield import flows
from nearfield.core.curation import DedupSettings

LEAK = " ".join(tiny_mmlu.rows("anatomy", "test")[2][:5])
TEXTS = curated.with_copies(40) | {"leak": f"Here it is: {LEAK}"}
JOBS = "dedup", "decontaminate", "order"


@pytest.fixture
def flags(questions, tiny_flags):
    return {"dedup": [], "decontaminate": ["--data", questions, "--cut"], "order": tiny_flags}


@pytest.mark.parametrize("job", JOBS)
def test_two_workers_on_a_real_server_give_the_same(job, cli, flags, tmp_path, small_parts):
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", TEXTS)
    for workers in (1, 2):
        outcome = cli(
            job, corpus, "--out", tmp_path / str(workers), "--workers", workers, *flags[job]
        )
        assert outcome.code == 0, outcome.err
    assert (
        curated.lines(tmp_path / "1")
        == curated.lines(tmp_path / "2")
        != corpus.read_bytes().splitlines()
    )


def test_from_python(tmp_path):
    corpus = tiny.write_corpus(tmp_path / "c.jsonl", TEXTS)
    with flows.prefect_server():
        summary = flows.dedup([str(corpus)], tmp_path / "out", DedupSettings(threshold=0.9))
    assert summary.kept == len(curated.kept_by_rule(TEXTS, 0.9))


@pytest.mark.parametrize("fault", ["kill", "full"])
@pytest.mark.parametrize("job", JOBS)
def test_a_fault_leaves_the_old_corpus_or_the_new_or_none(job, fault, curate, flags, tmp_path):
    def state():
        return curated.lines(out), job != "order" and curated.removed(out)

    out = tmp_path / "out"
    assert curate(job, dict(list(TEXTS.items())[:90]), *flags[job]).code == 0
    old, corpus = state(), tiny.write_corpus(tmp_path / "corpus.jsonl", TEXTS)
    shutil.copytree(out, tmp_path / "before")
    command = [job, corpus, "--out", out, *flags[job]]
    changes, new = faulty_run.run(command, out).changes, state()
    assert new != old
    rng, points = random.Random(job + fault), 2 if job == "order" else 6
    for point in [1 + int(changes * (n + rng.random()) / points) for n in range(points)]:
        shutil.rmtree(out)
        shutil.copytree(tmp_path / "before", out)
        ended = faulty_run.run(command, out, fault, point)
        if fault == "kill":
            assert ended.code == -signal.SIGKILL, point
        elif ended.refusals:
            assert ended.code == (2 if "Cannot write to --out" in ended.errors else 1), point
            assert "No space left" in ended.errors, point
        else:  # it had nothing more to create
            assert ended.code == 0 and state() == new, point
        assert "Traceback" not in ended.errors, point
        assert not (out / "corpus").exists() or state() in (old, new), point
        assert curate(job, corpus, *flags[job]).code == 0 and state() == new, point


def test_negatives_on_two_workers(cli, model, tmp_path):
    corpus = tiny.write_corpus(
        tmp_path / "c.jsonl", {t[:30]: t for t in tiny.documents(50).values()}
    )
    flags = "--query-field", "id", "--model", model, "--relative-margin", 0.01, "--devices", "cpu"
    found = [
        cli("negatives", corpus, "--out", tmp_path / str(n), "--workers", n, "--json", *flags).json
        for n in (1, 2)
    ]
    one, two = (pq.read_table(summary["negatives_file"]) for summary in found)
    assert one == two and len(one) > 100


@pytest.fixture
def pipeline(questions, tokenizer, tmp_path):
    def write(sources):
        steps = [{"filter": {"where": "score > 1"}}, {"decontaminate": {"data": questions}}]
        steps += ["dedup", "trim"]
        pack = {"tokenizer": tokenizer, "validation": 0.1}
        return pipelines.write_file(tmp_path, sources, steps, pack=pack)

    for seed, name in enumerate(["web", "books", "new"]):
        pipelines.write_source(tmp_path, name, [seed, seed + 1])
    return write


def test_a_pipeline_on_two_workers_and_a_real_server(pipeline, cli, tmp_path, small_parts):
    for workers in (1, 2):
        out = tmp_path / str(workers)
        outcome = cli("curate", pipeline(["web", "books"]), "--out", out, "--workers", workers)
        assert outcome.code == 0, outcome.err
    assert pipelines.result(tmp_path / "1") == pipelines.result(tmp_path / "2")


@pytest.mark.parametrize("fault", ["kill", "full"])
def test_a_fault_in_a_pipeline_mixes_nothing(fault, pipeline, cli, direct, tmp_path):
    out = tmp_path / "out"
    assert cli("curate", pipeline(["web", "books"]), "--out", out).code == 0
    old, command = (
        pipelines.result(out),
        ["curate", pipeline(["web", "books", "new"]), "--out", out],
    )
    shutil.copytree(out, tmp_path / "before")
    changes, rng = faulty_run.run(command, out).changes, random.Random(fault)
    assert cli(*command[:-1], tmp_path / "anew").code == 0
    assert (new := pipelines.result(tmp_path / "anew")) == pipelines.result(out) != old
    count = int(os.environ.get("NEARFIELD_FAULT_POINTS", 7))
    for point in [1 + int(changes * (n + rng.random()) / count) for n in range(count)]:
        shutil.rmtree(out)
        shutil.copytree(tmp_path / "before", out)
        ended = faulty_run.run(command, out, fault, point)
        if fault == "kill":
            assert ended.code == -signal.SIGKILL, point
        else:
            assert ("No space left" in ended.errors) == bool(ended.refusals) == bool(ended.code), (
                point
            )
        assert "Traceback" not in ended.errors, point
        found = pipelines.result(out)
        assert not (out / "corpus").exists() or found in (old, new), point
        assert any(found[2].items() <= whole[2].items() for whole in (old, new)), point
        assert cli(*command).code == 0 and pipelines.result(out) == new, point
