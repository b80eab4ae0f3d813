"""Whoever gives a warning, every account of the run has it."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import tiny
import torch
from servers import summary_attached_to

from nearfield.core.embed.packed.packed_bert import PackedBert
from nearfield.core.retrieval import embed
from nearfield.storage.warning_log import collecting_warnings, warn_once, warnings_so_far

TITLE = "What stands above is taken as a title"


@pytest.fixture
def titled(tmp_path):
    rows = [f"{name},{text.splitlines()[0]}" for name, text in tiny.documents(6).items()]
    (file := tmp_path / "<b>[a](b).csv").write_text("\n".join(["My pages", "id,text", *rows]))
    return file


@pytest.mark.parametrize("job", ["knn", "index"])
def test_each_run_of_a_process_has_it(job, cli, direct, titled, tiny_flags, tmp_path):
    command = job, titled, "--out", tmp_path / "out", *tiny_flags
    first = cli(*command, "--json")
    [warning] = first.json["warnings"]
    assert TITLE in warning and first.err.count(f"Warning: {warning}\n") == 1
    again = cli(*command)
    assert again.err.count(warning) == 1 and re.search(f"Warning +{re.escape(warning)}", again.out)
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count(TITLE) == 1 and "<b>[a]" not in page


def test_a_cleaning_run_that_reuses_its_reading_has_it(curate, titled):
    first, again = (curate("dedup", titled).json["warnings"] for _ in range(2))
    assert first == again and TITLE in first[0]


@pytest.mark.parametrize("job", ["index", "dedup", "negatives"])
def test_files_that_are_passed_over(job, cli, direct, tiny_flags, model, tmp_path):
    (folder := tmp_path / "in").mkdir()
    rows = [f"{name},{text.splitlines()[0]}" for name, text in tiny.documents(6).items()]
    (folder / "a.csv").write_text("\n".join(["query,text", *rows]))
    for name in ("README.md", "b.docx"):
        (folder / name).write_text("words")
    flags = {"index": tiny_flags, "dedup": [], "negatives": ["--model", model]}[job]
    outcome = cli(job, folder, "--out", tmp_path / "out", "--json", *flags)
    warning = f"Files passed over as not corpus files: 1, such as {folder / 'b.docx'}"
    assert outcome.json["warnings"] == [warning] and outcome.err.count(f"Warning: {warning}") == 1
    assert warning in (tmp_path / "out" / "report.html").read_text()


def test_the_server_shows_a_warning(knn, titled, tmp_path):
    from prefect import get_client
    from prefect.client.schemas.filters import LogFilter
    from prefect.logging.handlers import APILogWorker

    from nearfield.flows import prefect_server

    outcome = knn(titled, tmp_path / "map")
    shown = summary_attached_to(outcome)
    assert shown.count(TITLE) == 1 and r"\<b\>\[a\](b)" in shown
    own = LogFilter(flow_run_id={"any_": re.findall(r"/flow-run/([0-9a-f-]{36})", outcome.err)})
    with prefect_server(), get_client(sync_client=True) as client:
        APILogWorker.drain_all(timeout=30)
        logged = [one.message for one in client.read_logs(own) if one.level == 30]
    assert logged == outcome.json["warnings"] and outcome.err.count(TITLE) == 1


def test_a_run_below_its_least_accuracy_has_it(mmlu, direct, questions, tmp_path):
    data = shutil.copytree(questions, tmp_path / "data")
    shutil.copy(data / "test" / "anatomy_test.csv", data / "test" / "anatomy_test.csv.bak")
    outcome = mmlu("--data", data, "--limit", 2, "--min-accuracy", 1)
    assert (outcome.code, outcome.err.count("passed over")) == (1, 1)
    assert "passed over" in outcome.out


@pytest.mark.parametrize("job", ["contamination", "decontaminate"])
def test_a_stored_search_for_rewordings_keeps_its_warning(job, curate, model, tmp_path):
    words = tiny.documents(1, words=(60, 60))["doc-0-0"].split()
    (data := tmp_path / "quiz.txt").write_text(" ".join(words))
    texts, flags = {"half": " ".join(words[::-1][:33])}, ("--semantic", "--model", model)
    first, again = (curate(job, texts, "--data", data, *flags).json["warnings"] for _ in range(2))
    assert first == again == ["The embedding model reads only 48 tokens of a longer text."]


def test_a_thread_of_the_encoder_is_heard(model, monkeypatch):
    texts, run = list(tiny.documents(30, words=(3, 5)).values()), PackedBert.run
    embed(texts[:1], model, device="cpu")

    def run_small(self, batch):
        if len(batch.rows) > 20:
            raise torch.OutOfMemoryError
        return run(self, batch)

    monkeypatch.setattr(PackedBert, "run", run_small)
    with collecting_warnings() as said:
        embed(texts, model, device="cpu")
    assert "Out of memory" in said.messages[0]


def test_runs_at_one_time_keep_their_own():
    both = Barrier(2)

    def run(name):
        with collecting_warnings():
            both.wait()
            warn_once("shared"), warn_once(name), warn_once("shared")
            both.wait()
            return warnings_so_far()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, "ab")) == [["shared", "a"], ["shared", "b"]]


def test_a_job_within_a_job(caplog):
    with collecting_warnings() as outer:
        warn_once("a")
        with collecting_warnings() as inner:
            warn_once("b"), warn_once("a")
    assert (outer.messages, inner.messages, caplog.messages) == (["a", "b"], ["b", "a"], ["a", "b"])


def test_a_summary_lists_only_so_many():
    with collecting_warnings():
        for number in range(1000):
            warn_once(str(number))
        *listed, last = warnings_so_far()
    assert listed == list(map(str, range(100))) and last.startswith("900 more")


def test_the_window_of_a_static_model(tokenizer):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer

    cutting = Tokenizer.from_file(str(tokenizer / "tokenizer.json"))
    cutting.enable_truncation(12)
    static = SentenceTransformer(modules=[StaticEmbedding(cutting, None, 16)], device="cpu")
    with collecting_warnings() as said:
        embed(["word " * 50], static)
    assert said.messages == ["The embedding model reads only 12 tokens of a longer text."]
