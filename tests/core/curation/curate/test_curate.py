"""What a pipeline leaves, and how it accounts for the rest."""

import csv
import gzip
import itertools
import json
import shutil
from pathlib import Path

import curated
import pipelines
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
from places import ROOT
from tokenizers import Tokenizer

from nearfield import flows
from nearfield.core.curation import PackedDataset

ARTICLE, OTHER = tiny.documents(2, 5, (200, 200)).values()


def test_each_removal_names_its_step_and_its_place_in_the_input(run, sources, steps, tmp_path):
    summary, out = run(sources, steps).json, tmp_path / "out"
    removed, kept = curated.removed(out), {one["id"] for one in pipelines.kept(out)}
    assert [step for step, _ in itertools.groupby(row["step"] for row in removed)] == [
        "filter",
        "decontaminate",
        "dedup",
        "trim",
    ]
    for row in removed:
        assert Path(row["file"]).parent.name == row["source"]
        for name, place in (("document_id", ""), ("matched", "matched_")):
            if row[f"{place}file"]:
                lines = Path(row[f"{place}file"]).read_text().splitlines()
                assert json.loads(lines[row[f"{place}line"] - 1])["id"] == row[name]
    gone = {row["document_id"] for row in removed} - kept
    assert (
        (summary["documents"], summary["kept"])
        == (len(gone) + len(kept), len(kept))
        == (72, len(kept))
    )
    assert all(row["step"] == "trim" for row in removed if row["document_id"] in kept)
    assert list(pipelines.files_in(out / "corpus")) == [
        "books/1.jsonl",
        "books/2.jsonl",
        "web/0.jsonl",
        "web/1.jsonl",
    ]


def test_the_funnel_counts_documents_and_tokens(run, sources, steps, tokenizer, tmp_path):
    def counted(records, source):
        texts = [one["text"] for one in records if one["id"].startswith(source)]
        tokens = sum(len(one.ids) + 1 for one in reader.encode_batch(texts))
        return len(texts), len("".join(texts).encode()), tokens

    reader = Tokenizer.from_file(str(tokenizer / "tokenizer.json"))
    summary = run(sources, steps, pack={"tokenizer": tokenizer}).json
    funnel = {
        (one.pop("step"), one.pop("source")): tuple(one.values()) for one in summary["funnel"]
    }
    for source in sources:
        lines = b"".join(pipelines.files_in(tmp_path / source).values()).splitlines()
        given = list(map(json.loads, lines))
        assert funnel["input", source] == counted(given, source)
        assert funnel["filter", source] == counted([r for r in given if r["score"] > 1], source)
        documents, size, tokens = counted(pipelines.kept(tmp_path / "out"), source)
        assert funnel["trim", source] == (documents, size, tokens)
        assert funnel["pack", source] == (documents, None, tokens)
    assert (tmp_path / "out/train.bin").stat().st_size == 2 * sum(
        funnel["pack", s][2] for s in sources
    )


@pytest.mark.parametrize("first", ["dedup", "trim"])
@pytest.mark.parametrize("later", ["decontaminate", "filter"])
def test_nothing_is_lost_to_a_copy_that_goes_later(first, later, run, steps, tmp_path):
    mirror = {"id": "mirror", "text": f"{ARTICLE}.\n{pipelines.LEAK}", "score": 0}
    article = {"id": "article", "text": f"{ARTICLE}.", "score": 5}
    pipelines.write_records(tmp_path / "web/0.jsonl", [mirror, article])
    summary = run(["web"], [first, next(one for one in steps if later in one)]).json
    assert pipelines.kept(tmp_path / "out") == [article]
    assert summary["moved"][0].startswith(f"{later} runs before {first}")


def test_a_step_after_trim_also_judges_the_trimmed_texts(run, steps, tmp_path):
    """The cut brings the two halves of a leak together."""
    words = pipelines.LEAK.split()
    halves = " ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])
    texts = {
        "first": f"{ARTICLE}.",
        "second": f"{OTHER}.\n{halves[0]}.\n\n{ARTICLE}.\n\n{halves[1]}",
    }
    tiny.write_corpus(tmp_path / "c.jsonl", texts)
    copies = {"decontaminate": steps[1]["decontaminate"] | {"only_copies": True, "min_overlap": 1}}
    summary = run({"web": "c.jsonl"}, ["trim", copies]).json
    names = [(one["name"], one["kept"]) for one in summary["steps"]]
    assert names == [("decontaminate", 2), ("trim", 2), ("decontaminate again", 1)]


def test_a_step_sees_only_its_sources(run, tmp_path):
    for name in "abc":
        pipelines.write_records(tmp_path / name / "0.jsonl", [{"text": ARTICLE}])
    assert run(list("abc"), [{"dedup": {"sources": ["b", "c"]}}]).json["kept"] == 2
    [row] = curated.removed(tmp_path / "out")
    assert (row["document_id"], row["matched"]) == ("c/0.jsonl:1", "b/0.jsonl:1")


def test_one_file_may_serve_two_sources(run, tmp_path):
    pipelines.write_records(tmp_path / "c.jsonl", records := pipelines.records("web", 5, 0))
    conditions = {"low": "score < 5", "high": "score >= 5"}
    steps = [{"filter": {"where": where, "sources": name}} for name, where in conditions.items()]
    assert run(dict.fromkeys(conditions, "c.jsonl"), steps).json["kept"] == len(records)
    low = {one["id"] for one in records if one["score"] < 5}
    for row in curated.removed(tmp_path / "out"):
        assert (row["source"], row["step"]) == (
            ("high", "filter 2") if row["document_id"] in low else ("low", "filter")
        )


def test_sources_keep_their_own_formats_and_fields(run, tmp_path):
    own = {name: text + "." for name, text in tiny.documents(4, 7, (80, 80)).items()}
    texts = [f"{text}\n{pipelines.FOOTER}" for text in own.values()]
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(json.dumps({"text": texts[0]}).encode()))
    pq.write_table(pa.table({"code": texts[1:2], "stars": [3]}), tmp_path / "b.parquet")
    with (tmp_path / "c.csv").open("w", newline="", encoding="utf-16") as file:
        csv.writer(file).writerows([["key", "story"], ["k", texts[2]]])
    (tmp_path / "d.jsonl").write_text("{broken\n" + json.dumps({"text": texts[3]}) + "\n")
    sources = {
        "a": "a.jsonl.gz",
        "b": {"inputs": "b.parquet", "text_field": "code"},
        "c": {"inputs": "c.csv", "text-field": "story", "id-field": "key"},
        "d": {"inputs": "d.jsonl", "on_error": "skip"},
    }
    assert run(sources, ["dedup", "trim"]).json["skipped"] == 1
    corpus, left = tmp_path / "out/corpus", list(own.values())
    assert json.loads(gzip.decompress((corpus / "a/a.jsonl.gz").read_bytes()))["text"] == texts[0]
    [row] = pq.read_table(corpus / "b/b.parquet").to_pylist()
    assert (row["code"].strip(), row["stars"]) == (left[1], 3)
    with (corpus / "c/c.csv").open(newline="", encoding="utf-8-sig") as file:
        assert [one["story"].strip() for one in csv.DictReader(file)] == left[2:3]
    assert json.loads((corpus / "d/d.jsonl").read_text())["text"].strip() == left[3]
    del sources["d"]["on_error"]
    run(sources, ["dedup", "trim"]).refused("d.jsonl, line 1")


def test_a_cut_text_about_an_image_is_compared_as_it_is_cut(run, questions, tmp_path):
    texts = f"{ARTICLE}.\n{pipelines.LEAK}", f"{ARTICLE}.\n", f"{ARTICLE}.\n"
    records = [{"text": t, "image": name} for t, name in zip(texts, ["a.png", "a.png", "b.png"])]  # noqa: B905
    pipelines.write_records(tmp_path / "web/0.jsonl", records)
    steps = [{"decontaminate": {"data": questions, "cut": True}}, {"dedup": {"threshold": 1}}]
    assert [one["kept"] for one in run(["web"], steps).json["steps"]] == [3, 2]
    kept = [(one["text"].strip(), one["image"]) for one in pipelines.kept(tmp_path / "out")]
    assert kept == [(f"{ARTICLE}.", "a.png"), (f"{ARTICLE}.", "b.png")]


def test_another_corpus_is_read_as_its_step_says(run, tmp_path):
    pipelines.write_records(tmp_path / "web/0.jsonl", [{"text": ARTICLE}, {"text": OTHER}])
    pipelines.write_records(tmp_path / "held.jsonl", [{"story": ARTICLE}])
    step = {"dedup": {"against": "held.jsonl", "text_field": "story"}}
    assert run(["web"], [step]).json["documents"] == 2
    assert pipelines.kept(tmp_path / "out") == [{"text": OTHER}]


def test_a_step_may_leave_nothing(run, sources, steps, tokenizer, tmp_path):
    steps[0] = {"filter": {"where": "score > 9", "sources": ["web"]}}
    assert run(sources, steps, pack={"tokenizer": tokenizer}).json["kept"]
    assert {Path(name).parts[0] for name in pipelines.files_in(tmp_path / "out/corpus")} == {
        "books"
    }
    steps[0] = {"filter": {"where": "score > 9"}}
    run(sources, steps, pack={"tokenizer": tokenizer}).refused("0 after filter")
    assert run(sources, steps).json["kept"] == 0
    assert len(curated.removed(tmp_path / "out")) == 72
    assert not list((tmp_path / "out").glob("train.*"))


def test_the_result_is_the_next_jobs_input_and_can_be_verified(
    run, sources, curate, cli, tokenizer, tmp_path
):
    kept, out = (
        run(sources, ["dedup"], pack={"tokenizer": tokenizer}).json["kept"],
        tmp_path / "out",
    )
    assert curate("dedup", out, out="next").json["documents"] == kept
    curate("trim", tmp_path / "web").refused("curate", "another folder")
    assert cli("verify", out).code == 0
    (out / "train.bin").write_bytes(b"\0\0")
    assert cli("verify", out).code == 1
    assert (
        run(sources, ["dedup"], pack={"tokenizer": tokenizer}).code == cli("verify", out).code == 0
    )


def test_a_file_of_the_users_is_not_replaced(run, sources, tokenizer, tmp_path):
    assert run(sources, ["dedup"]).code == 0
    (mine := tmp_path / "out/train.bin").write_text("mine")
    run(sources, ["dedup"], pack={"tokenizer": tokenizer}).refused("train.bin", "Move it")
    assert mine.read_text() == "mine"


def test_the_report_shows_users_text_as_text(run, tmp_path):
    records = [{"id": f"<i>{n}", "text": f"<script>{ARTICLE}"} for n in range(2)]
    pipelines.write_records(tmp_path / "<b>/0.jsonl", records)
    for _ in range(2):  # the second is made of the stored account
        page = Path(run({"web": "<b>"}, ["dedup"]).json["report"]).read_text()
        assert not any(tag in page for tag in ("<script>", "<i>", "<b>/"))
        assert "&lt;i&gt;1" in page and "−50.0%" in page


def test_from_python(sources, direct, tmp_path, monkeypatch):
    monkeypatch.chdir(pipelines.write_file(tmp_path, sources, ["dedup"]).parent)
    with flows.no_server():
        summary = flows.curate("pipeline.yaml", "out")
    assert summary.steps[0].figures["reasons"]["copy"] == 72 - summary.kept > 0


def test_a_dry_run_of_small_sources_is_exact_and_writes_nothing(run, sources, steps, tmp_path):
    estimate = run(sources, steps, "--dry-run").json
    assert not (tmp_path / "out").exists()
    assert estimate["is_whole"] and estimate["funnel"] == run(sources, steps).json["funnel"]


def test_a_dry_run_samples_all_along_a_source(run, steps, tmp_path, monkeypatch, small_parts):
    monkeypatch.setattr("nearfield.core.curation.curate.estimate._SAMPLE_BYTES", 0)
    monkeypatch.setattr("nearfield.core.curation.curate.estimate._LEAST_SAMPLE_BYTES", 50_000)
    texts = enumerate(tiny.documents(6000).values())  # the worse ones stand at the end
    pipelines.write_records(
        tmp_path / "web/0.jsonl", [{"text": t, "score": 5 * (n < 4500)} for n, t in texts]
    )
    estimate, summary = (run(["web"], [steps[0], "dedup"], *f).json for f in (["--dry-run"], []))
    assert estimate["sampled_documents"] < 1500 and "at most" in estimate["caveats"]["dedup"]
    for guessed, found in zip(estimate["funnel"], summary["funnel"], strict=True):
        for name in ("documents", "bytes", "tokens"):
            assert guessed[name] == pytest.approx(found[name], rel=0.1)


def test_commands_in_the_losing_order_say_so(curate, questions, tmp_path):
    texts = {"mirror": f"{ARTICLE}. {pipelines.LEAK}", "article": ARTICLE, "other": OTHER}
    assert not curate("decontaminate", texts, "--data", questions, out="first").json["warnings"]
    assert curate("dedup", texts).code == 0
    [said] = curate("decontaminate", tmp_path / "out", "--data", questions, out="b").json[
        "warnings"
    ]
    assert "Run `decontaminate` first" in said


def test_stored_results_open_and_are_built_on(curate, cli, tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored/format-1/pipeline", tmp_path / "stored")
    for out in (stored / "out", stored / "packed"):
        assert cli("verify", out).code == 0
        dataset = PackedDataset(out, sequence_length=8)
        assert dataset[0]["tokens"][:7].tolist() == [2, 3, 5, 7, 8, 9, 0]
        assert dataset.origin(9)["document_id"] == "dog"
    assert curate("dedup", stored / "out").json["documents"] == 2
    assert (
        cli("curate", stored / "pipeline.yaml", "--out", stored / "out", "--json").json["kept"] == 2
    )


def test_a_source_does_not_go_whole_for_lack_of_a_field(run, sources, tmp_path):
    pipelines.write_records(tmp_path / "plain/0.jsonl", [{"text": ARTICLE}])
    run([*sources, "plain"], [{"filter": {"where": "score > 1"}}]).refused("plain", "`sources`")
    lenient = {"filter": {"where": "score > 9 OR score IS NULL"}}
    summary = run([*sources, "plain"], [lenient]).json
    assert summary["kept"] == 1 and "all that was left of the source web" in summary["warnings"][0]


def test_a_dry_run_finds_chats_that_cannot_be_packed(run, tokenizer, tmp_path):
    turns = [{"role": "user", "content": ARTICLE}, {"role": "assistant", "content": OTHER}]
    pipelines.write_records(tmp_path / "talk/0.jsonl", [{"messages": turns}])
    refusal = run(["talk"], [], "--dry-run", pack={"tokenizer": tokenizer})
    refusal.refused("talk: ", "no chat template", "`chat_template:`, `chats:`")
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}<eod>{% endfor %}"
    (tmp_path / "chat.jinja").write_text(template)
    pack = {"tokenizer": tokenizer, "chat_template": "chat.jinja", "sequence_length": 64}
    repeats, cut = run(["talk"], [], pack=pack | {"tokens": "10k"}).json["warnings"]
    assert "repeats talk" in repeats and "longer than a sequence: 1." in cut
