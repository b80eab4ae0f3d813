"""A pipeline equals its commands run in turn, and after any edits a run from scratch."""

import os
import random
import shutil

import curated
import pipelines
import pytest
import tiny

from nearfield.core.corpus import reading


def random_steps(rng, questions, names):
    steps = [
        ("filter", {"where": f"score > {rng.randint(0, 3)}"}),
        ("decontaminate", {"data": questions} | rng.choice([{}, {"cut": True}])),
        ("dedup", {"threshold": rng.choice([0.6, 0.8])} | rng.choice([{}, {"keep_by": "score"}])),
        ("trim", {"min_words": rng.choice([20, 50])}),
    ]
    chosen = (step for step in steps if rng.random() < 0.8 or step[0] == "dedup")
    return [{job: own | rng.choice([{}, {}, {"sources": names[:1]}])} for job, own in chosen]


def as_flags(settings):
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in settings.items())
    return [word for flag, value in pairs for word in ([flag] if value is True else [flag, value])]


@pytest.mark.parametrize("seed", range(5))
def test_it_equals_the_commands_in_turn(
    seed, run, sources, cli, questions, tokenizer, tmp_path, small_parts
):
    steps, pack = (
        random_steps(random.Random(seed), questions, sources),
        {"tokenizer": tokenizer, "seed": seed},
    )
    assert run(sources, steps, pack=pack).code == 0
    folders, removed = {name: tmp_path / name for name in sources}, []
    for [(job, settings)] in map(dict.items, steps):
        chosen, out = settings.pop("sources", sources), tmp_path / job
        assert cli(job, *map(folders.get, chosen), "--out", out, *as_flags(settings)).code == 0
        removed += [(job, row["document_id"], row["reason"]) for row in curated.removed(out)]
        for name in chosen:
            shutil.rmtree(folders[name])
            shutil.copytree(out / "corpus" / (name if chosen[1:] else ""), folders[name])
    assert cli("pack", *folders.values(), "--out", tmp_path / "pack", *as_flags(pack)).code == 0
    out = tmp_path / "out"
    for name, folder in folders.items():
        assert pipelines.files_in(out / "corpus" / name) == pipelines.files_in(folder)
    assert [(r["step"], r["document_id"], r["reason"]) for r in curated.removed(out)] == removed
    for name in ("train.bin", "train.idx"):
        assert (out / name).read_bytes() == (tmp_path / "pack" / name).read_bytes()


def test_with_an_order_too(run, sources, steps, cli, model, tokenizer, tmp_path):
    order, pack = (
        {"model": model, "tokenizer": tokenizer, "devices": "cpu"},
        {"tokenizer": tokenizer},
    )
    assert run(sources, steps, out="cleaned").code == 0
    assert (
        cli("order", tmp_path / "cleaned", "--out", tmp_path / "order", *as_flags(order)).code == 0
    )
    assert run(sources, [*steps, {"order": order}], pack=pack).code == 0
    assert curated.lines(tmp_path / "out") == curated.lines(tmp_path / "order")
    for name in ("order", "out"):
        assert (
            cli("pack", tmp_path / name, "--out", tmp_path / f"{name}-p", *as_flags(pack)).code == 0
        )
        assert (tmp_path / f"{name}-p/train.bin").read_bytes() == (
            tmp_path / "out/train.bin"
        ).read_bytes()
    again = run(sources, [*steps, {"order": order}], pack=pack | {"sequence_length": 64}).json
    assert [one["reused"] for one in again["steps"]] == [True] * 5 + [False]
    assert cli("gc", tmp_path / "out", "--all").code == 0 and not (tmp_path / "out/map").exists()


@pytest.mark.parametrize("seed", range(3))
def test_after_any_edits_it_equals_a_run_from_scratch(
    seed, run, sources, cli, questions, tokenizer, tmp_path, small_parts
):
    rng, out = random.Random(seed), tmp_path / "out"
    steps, more = random_steps(rng, questions, sources), {}

    def any_file(folder):
        return rng.choice(sorted(path for path in folder.rglob("*") if path.is_file()))

    assert run(sources, steps).code == 0
    edits = "add-source drop-source add-file drop-file edit rename steps pack damage gc".split()  # noqa: SIM905
    for number, edit in enumerate(rng.sample(edits, len(edits))):
        path = any_file(tmp_path / rng.choice(sources))
        if edit == "add-source":
            pipelines.write_source(tmp_path, "new", [rng.randint(0, 3), 7])
            sources.insert(rng.randint(0, len(sources)), "new")
        elif edit == "drop-source":
            sources.remove(rng.choice([name for name in sources if name != "web"]))
        elif edit == "add-file":
            pipelines.write_source(tmp_path, path.parent.name, [rng.randint(3, 6)])
        elif edit == "drop-file":
            path.unlink()
        elif edit == "edit":  # which keeps the size and the time
            before, lines = path.stat(), path.read_text().splitlines(True)
            path.write_text("".join(rng.sample(lines, len(lines))))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        elif edit == "rename":
            path.rename(path.with_stem("renamed"))
        elif edit == "steps":
            steps = rng.sample(steps := random_steps(rng, questions, ["web"]), len(steps))
        elif edit == "pack":
            more = {"pack": {"tokenizer": tokenizer}}
        elif edit == "damage":
            for folder in ("corpus", "records", "decisions"):
                any_file(out / folder).write_text("?") if any((out / folder).iterdir()) else None
        else:
            assert cli("gc", out, "--all").code == 0
        again, anew = (run(sources, steps, out=o, **more).json for o in ("out", f"anew-{number}"))
        assert pipelines.result(out) == pipelines.result(tmp_path / f"anew-{number}"), edit
        assert again["funnel"] == anew["funnel"], edit
        assert [one["figures"] for one in again["steps"]] == [o["figures"] for o in anew["steps"]]
        assert cli("verify", out).code == 0, edit


@pytest.fixture
def parsed(monkeypatch):
    labels, parse = [], reading._parse

    def watched(asked, *more):
        labels.extend(segment.file.label for segment in asked.part)
        parse(asked, *more)

    monkeypatch.setattr(reading, "_parse", watched)
    return labels


def test_a_new_source_costs_only_its_own_files(run, sources, steps, parsed, written, tmp_path):
    def stamps():
        files = (tmp_path / "out/corpus").rglob("*.jsonl")
        return {str(path): (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}

    assert run(sources, steps).code == 0
    before = stamps()
    parsed.clear(), written.clear()
    pipelines.write_source(tmp_path, "new", [9])
    summary = run([*sources, "new"], steps).json
    assert parsed == ["new/9.jsonl"]
    assert before.items() < stamps().items() and (summary["written"], summary["shards"]) == (1, 5)
    assert [written.count(kind) for kind in ("records", "leaks", "grams", "output")] == [1] * 4


def test_a_new_file_leaves_the_others_of_its_source_unparsed(
    run, sources, parsed, tmp_path, small_parts
):
    assert run(sources, ["dedup"]).code == 0
    parsed.clear()
    pipelines.write_source(tmp_path, "web", [-1])
    assert run(sources, ["dedup"]).code == 0 and parsed == ["web/-1.jsonl"]


@pytest.mark.parametrize(
    ("place", "change"),
    [(3, {"min_words": 20}), (2, {"threshold": 0.5}), (2, {"keep_by": "score"})],
)
def test_steps_before_a_change_do_no_work(place, change, run, sources, steps, written):
    assert run(sources, steps).code == 0
    written.clear()
    assert all(one["reused"] for one in run(sources, steps).json["steps"]) and not written
    next(iter(steps[place].values())).update(change)
    reused = [one["reused"] for one in run(sources, steps).json["steps"]]
    assert reused[: place + 1] == [True] * place + [False] and "leaks" not in written


def test_a_changed_benchmark_is_sought_again(run, tmp_path):
    texts = list(tiny.documents(2, words=(40, 40)).values())
    pipelines.write_records(tmp_path / "web/0.jsonl", [{"text": text} for text in texts])
    for leaked, other in (texts, texts[::-1]):
        pipelines.write_records(tmp_path / "b.jsonl", [{"question": leaked, "answer": "Yes"}])
        assert run(["web"], [{"decontaminate": {"data": "b.jsonl"}}]).code == 0
        assert pipelines.kept(tmp_path / "out") == [{"text": other}]


def test_its_work_takes_less_disk_than_the_text_and_gc_frees_it(
    run, steps, cli, tokenizer, tmp_path
):
    def beyond_the_outputs():
        return sum(path.stat().st_size for path in out.glob("*/*/*") if path.parts[-3] != "corpus")

    pipelines.write_source(tmp_path, "web", range(4), count=250)
    summary, out = run(["web"], steps, pack={"tokenizer": tokenizer}).json, tmp_path / "out"
    assert 1 << 20 < beyond_the_outputs() <= summary["funnel"][0]["bytes"]
    shutil.copytree(out, tmp_path / "before")
    assert cli("gc", out, "--json").json["reusable_bytes"] == beyond_the_outputs()
    assert cli("gc", out, "--all").code == cli("verify", out).code == beyond_the_outputs() == 0
    assert pipelines.result(out) == pipelines.result(tmp_path / "before")
