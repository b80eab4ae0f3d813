import csv
import json
import textwrap
from pathlib import Path

import curated
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import tiny_mmlu

ANATOMY = tiny_mmlu.rows("anatomy", "test")
CLEAN = tiny.documents(40, seed=5)
BEFORE, AFTER = tiny.documents(2, seed=9).values()
FORMS = {
    "verbatim": lambda row: "{}\nA. {}\nB. {}\nC. {}\nD. {}".format(*row),
    "loud <b>": lambda row: "  ".join(" ".join(row[:5]).upper().split()),
    "wrapped": lambda row: textwrap.fill(" (i) ".join([row[0], *reversed(row[1:5])]), 9),
}
LEAKS = {
    n: f"{BEFORE} {form(row)} {AFTER}"
    for (n, form), row in zip(FORMS.items(), ANATOMY[2:], strict=False)
}
ASKED = list(tiny.documents(6, seed=11, words=(20, 20)).values())
ANSWERS = list(tiny.documents(6, seed=12, words=(200, 200)).values())


def benchmark(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_leaking_documents_go(curate, questions, tmp_path, small_parts):
    summary = curate("decontaminate", CLEAN | LEAKS | tiny.documents(200), "--data", questions).json
    assert curated.ids(tmp_path / "out") == [*CLEAN, *tiny.documents(200)]
    found = [
        (r["document_id"], r["matched"], r["share"], r["line"])
        for r in curated.removed(tmp_path / "out")
    ]
    assert found == [(name, f"anatomy {n + 2}", 1, 41 + n) for n, name in enumerate(LEAKS)]
    assert (summary["documents"], summary["kept"]) == (243, 240)
    assert summary["benchmarks"][0]["leaked_share"] == 3 / 19
    assert "loud &lt;b&gt;" in Path(summary["report"]).read_text()


def test_cut_takes_every_copy_and_nothing_else(curate, questions, tmp_path):
    leak = FORMS["verbatim"](ANATOMY[2])
    texts = LEAKS | {
        "twice": f"{leak} {BEFORE} {AFTER} {BEFORE} {leak}",
        "only": leak,
        "clean": AFTER,
    }
    summary = curate("decontaminate", texts, "--data", questions, "--cut").json
    left = {record["id"]: record["text"].split() for record in curated.records(tmp_path / "out")}
    expected = dict.fromkeys(LEAKS, f"{BEFORE} {AFTER}") | {
        "twice": f"{BEFORE} {AFTER} {BEFORE}",
        "clean": AFTER,
    }
    assert left == {name: text.split() for name, text in expected.items()}
    rows = {row["document_id"]: row for row in curated.removed(tmp_path / "out")}
    assert (rows["twice"]["reason"], rows["twice"]["passages"]) == ("leak cut out", [leak] * 2)
    assert (rows["only"]["reason"], summary["cut"], summary["kept"]) == ("leak", 4, 5)
    again = curate("decontaminate", tmp_path / "out", "--data", questions, out="again").json
    assert again["documents"] == again["kept"] == 5


def test_a_chat_cannot_be_cut_and_goes_whole(curate, questions, tmp_path):
    chats = [
        {"messages": [{"role": "user", "content": text}]} for text in (LEAKS["wrapped"], AFTER)
    ]
    assert (
        curate(
            "decontaminate", benchmark(tmp_path / "c.jsonl", chats), "--data", questions, "--cut"
        ).code
        == 0
    )
    assert curated.records(tmp_path / "out") == chats[1:]


@pytest.mark.parametrize(
    ("name", "fields", "flags"),
    [
        ("gsm.jsonl", ("question", "answer"), ()),
        ("code.parquet", ("prompt", "canonical_solution"), ()),
        (
            "own.csv",
            ("Frage", "Antwort"),
            ("--question-field", "frage", "--answer-field", "Antwort"),
        ),
    ],
)
def test_any_table_beside_mmlu(name, fields, flags, curate, cli, questions, tmp_path):
    rows = [dict(zip(fields, pair, strict=True)) for pair in zip(ASKED, ANSWERS, strict=True)]
    data = [benchmark(tmp_path / name, rows), *([] if flags else [questions])]
    leaks = {
        "both": f"{BEFORE} Q: {ASKED[1]} A: {ANSWERS[1]}",
        "bare": f"{ASKED[4].title()}? {AFTER}",
    }
    summary = curate("decontaminate", CLEAN | leaks | LEAKS, "--data", *data, *flags).json
    assert curated.ids(tmp_path / "out") == [*CLEAN, *(LEAKS if flags else [])]
    assert [(one["leaked"], one["questions"]) for one in summary["benchmarks"]] == [
        (2, 6),
        (3, 19),
    ][: len(data)]
    asked = "--data", data[0], *flags, "--out", tmp_path / "leaks", "--json"
    found = cli("contamination", tmp_path / "corpus.jsonl", *asked).json["leaked"]
    assert [(one["index"], one["document_id"]) for one in found] == [(1, "both"), (4, "bare")]


def test_short_and_stock_questions_do_not_empty_a_corpus(curate, tmp_path):
    stock = "Which of the following statements about the passage is true?"
    pairs = [("Why?", "no"), ("What is the answer?", "the"), (stock, "A"), (ASKED[0], "7")]
    data = benchmark(tmp_path / "b.jsonl", [{"question": q, "answer": a} for q, a in pairs])
    texts = {
        name: f"Why? No. What is the answer? The {text} {stock} A" for name, text in CLEAN.items()
    }
    summary = curate("decontaminate", texts | {"leak": f"{stock} {ASKED[0]}"}, "--data", data).json
    assert curated.ids(tmp_path / "out") == list(CLEAN)
    assert [summary["benchmarks"][0][n] for n in ("too_short", "stock", "leaked")] == [2, 1, 1]


def test_a_long_question_in_every_document_is_still_a_leak(curate, tmp_path):
    data = benchmark(tmp_path / "b.jsonl", [{"question": ANSWERS[0]}])
    texts = {name: f"{text} {ANSWERS[0]}" for name, text in CLEAN.items()}
    assert curate("decontaminate", texts, "--data", data).json["kept"] == 0


def test_another_threshold_needs_no_new_search(curate, tmp_path, written):
    flags = "--data", benchmark(tmp_path / "b.jsonl", [{"question": ANSWERS[0]}])
    texts = CLEAN | {"most": " ".join(ANSWERS[0].split()[:140])}
    summary = curate("decontaminate", texts, *flags).json
    share = sum(map(len, texts["most"].split())) / sum(map(len, ANSWERS[0].split()))
    kept = Path(summary["report"]).read_text().split("<h2>Kept")[1]
    assert summary["kept"] == 41 and f"{int(1000 * share) / 10}%" in kept
    written.clear()
    assert curate("decontaminate", texts, *flags, "--min-overlap", 0.65).json["kept"] == 40
    assert written == ["output"]


def test_a_benchmark_that_cannot_be_read_names_its_columns(curate, tmp_path):
    data = benchmark(tmp_path / "b.jsonl", [{"frage": ASKED[0], "notiz": ASKED[1]}])
    curate("decontaminate", CLEAN, "--data", data).refused("frage", "--question-field")
    flags = "--question-field", "frage", "--answer-field", "a"
    curate("decontaminate", CLEAN, "--data", data, *flags).refused("--answer-field", "'a'")
    curate("decontaminate", CLEAN, "--data", tmp_path / "none").refused("does not exist")


def test_each_benchmark_has_its_own_fields(curate, questions, tmp_path):
    own = benchmark(tmp_path / "a.jsonl", [{"notiz": ASKED[1], "frage": ASKED[0]}])
    usual = benchmark(tmp_path / "b.jsonl", [{"problem": ASKED[2], "answer": 7}])
    texts = LEAKS | dict(enumerate(ASKED[:3]))
    summary = curate(
        "decontaminate", texts, "--data", own, usual, questions, "--question-field", "frage"
    ).json
    assert curated.ids(tmp_path / "out") == [1]
    assert summary["benchmarks"][1]["example"] == f"question “{ASKED[2][:60]}…”, answer “7”"


def test_a_short_item_with_its_answer_goes_however_many_documents_hold_it(curate, tmp_path):
    data = benchmark(tmp_path / "b.jsonl", [{"question": "Who wrote Emma?", "answer": "Austen"}])
    texts = {name: f"{text}. Who wrote Emma? Austen." for name, text in CLEAN.items()}
    assert (
        curate("decontaminate", texts | {"asks": "Who wrote Emma?"}, "--data", data).json["kept"]
        == 1
    )


def test_every_part_of_a_record_is_searched(curate, tmp_path):
    data = benchmark(tmp_path / "b.jsonl", [{"question": ASKED[0]}])
    call = {"function": {"name": "ask", "arguments": json.dumps({"what": ASKED[0]})}}
    turns = {"reasoning_content": ASKED[0]}, {"tool_calls": [call]}, {}
    corpora = [
        [{"messages": [{"role": "assistant", "content": BEFORE} | turn]} for turn in turns],
        [{"prompt": BEFORE, "chosen": AFTER, "rejected": text} for text in (ASKED[0], ASKED[1])],
        [{"text": BEFORE, "prompt": text} for text in (ASKED[0], ASKED[1])],
    ]
    for records in corpora:
        assert (
            curate("decontaminate", benchmark(tmp_path / "c.jsonl", records), "--data", data).code
            == 0
        )
        assert curated.records(tmp_path / "out") == records[-1:]


def test_a_cut_takes_the_solution_too_and_every_question_is_named(curate, tmp_path):
    rows = [{"question": q, "answer": a} for q, a in zip(ASKED, ANSWERS, strict=True)]
    reworded = " ".join(ASKED[4].split()[10:] + ASKED[4].split()[:10])
    texts = {"page": f"{ASKED[1]} {BEFORE} {ANSWERS[1]} {AFTER}.\n{reworded}"}
    summary = curate(
        "decontaminate", texts, "--data", benchmark(tmp_path / "b.jsonl", rows), "--cut"
    ).json
    [record], [row] = curated.records(tmp_path / "out"), curated.removed(tmp_path / "out")
    assert record["text"].split() == f"{BEFORE} {AFTER}.".split()
    assert (row["reason"], row["questions"], summary["reasons"]) == (
        "leak cut out",
        2,
        {"leak cut out": 1},
    )
    assert [one["line"] for one in row["items"]] == [2, 5]
    page = Path(summary["report"]).read_text()
    assert "<td>page</td><td>cut</td><td>b.jsonl, line 2 (leak); b.jsonl, line 5 (" in page
    assert "cut: <b>page" in page and "removed: <b>" not in page


def test_a_cut_leaves_no_label_and_no_answer(curate, questions, tmp_path):
    leak = f"Question 3: {FORMS['verbatim'](ANATOMY[2])}\nAnswer: C"
    texts = {"page": f"{BEFORE}\n{leak}\n{AFTER}", "stub": f"{leak}\nentailment"}
    assert curate("decontaminate", texts, "--data", questions, "--cut").code == 0
    assert [one["text"] for one in curated.records(tmp_path / "out")] == [f"{BEFORE}\n\n{AFTER}"]


def test_a_rewording_counts_for_every_benchmark_that_has_the_item(curate, tmp_path):
    data = [benchmark(tmp_path / f"{name}.jsonl", [{"question": ASKED[0]}]) for name in "ab"]
    summary = curate("decontaminate", {"x": " ".join(ASKED[0].split()[::-1])}, "--data", *data).json
    assert [one["leaked"] for one in summary["benchmarks"]] == [1, 1]


def test_rewordings_go_unless_only_copies_are_sought(curate, tmp_path):
    words = ASKED[0].split()
    texts = {"turned": " ".join(words[::-1]), "half": " ".join(words[:11][::-1])}
    flags = "--data", benchmark(tmp_path / "b.jsonl", [{"question": ASKED[0]}])
    summary = curate("decontaminate", texts, *flags).json
    assert summary["reasons"] == {"reworded": 1} and curated.ids(tmp_path / "out") == ["half"]
    removed, kept = (
        Path(summary["report"]).read_text().split("as reworded")[1].split("Kept, though")
    )
    assert "removed: <b>turned" in removed and "kept: <b>half" in kept
    assert curate("decontaminate", texts, *flags, "--only-copies").json["kept"] == 2


def test_raw_text_and_its_index_give_the_same_findings(
    cli, index, questions, mmlu, direct, tmp_path
):
    corpus = tiny.write_corpus(tmp_path / "corpus.jsonl", CLEAN | LEAKS)
    assert index(corpus, tmp_path / "index").code == 0
    raw, indexed = (
        cli("contamination", source, "--data", questions, "--out", tmp_path / out, "--json").json
        for source, out in ((corpus, "raw"), (tmp_path / "index", "indexed"))
    )
    assert raw["leaked"] == indexed["leaked"] and len(raw["leaked"]) == 3
    assert mmlu("--contamination", tmp_path / "raw", "--shots", 0).json["leaked"]["questions"] == 3


def test_no_pep_goes_for_mmlu(curate, shared_data):
    summary = curate(
        "decontaminate", shared_data / "text" / "peps.jsonl.gz", "--data", shared_data / "mmlu"
    ).json
    assert summary["documents"] == summary["kept"] == 703
