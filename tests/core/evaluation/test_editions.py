"""MMLU's other editions, and what servers make of a vocabulary."""

import csv
import json

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny_mmlu

from nearfield.core.benchmarks.items.mmlu import read_benchmark
from nearfield.storage import InputError

CHOICES = ["w", "x", "y", "z"]


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])
    return path


def asked(split):
    return {name: [(q.text, q.choices, q.label) for q in found] for name, found in split.items()}


@pytest.mark.parametrize(
    ("name", "choices"),
    [
        ("data/test-00000-of-00001.parquet", {"choices": CHOICES, "answer": 1}),
        ("de/test.parquet", {f"option_{a}": c for a, c in zip("abcd", CHOICES, strict=True)}),
        ("test/mixed_test.csv", dict(zip("ABCD", CHOICES, strict=True))),
        ("mmlu_DE-DE.csv", dict(zip("ABCD", CHOICES, strict=True))),
        ("questions.jsonl", {"choices": CHOICES}),
    ],
)
def test_a_row_names_its_own_subject(tmp_path, name, choices):
    subjects = ["anatomy", "World Religions", "anatomy_test.csv_de-DE.csv"]
    rows = [
        {"": n, "Question": f"Größe {n}?", "answer": "B", **choices, "SUBJECT": s}
        for n, s in enumerate(subjects)
    ]
    path = write(tmp_path / name, rows)
    first, second, third = ((f"Größe {n}?", tuple(CHOICES), "B") for n in range(3))
    for data in {path, tmp_path if "/" in name else path}:
        assert asked(read_benchmark(data).test) == {
            "anatomy": [first, third],
            "world_religions": [second],
        }


def test_languages_are_not_mixed_and_splits_are_kept_apart(tmp_path):
    row = {"question": "q", "choices": CHOICES, "answer": 0, "subject": "anatomy"}
    for language in ("de", "fr"):
        write(tmp_path / language / "test.parquet", [row])
    with pytest.raises(InputError, match="anatomy twice"):
        read_benchmark(tmp_path)
    splits = [row | {"question": split, "split": split} for split in ("dev", "test", "train")]
    found = read_benchmark(write(tmp_path / "all.jsonl", splits))
    assert [[q.text for q in one["anatomy"]] for one in (found.test, found.dev)] == [
        ["test"],
        ["dev"],
    ]


def test_a_number_that_may_count_from_one(tmp_path):
    row = {"question": "q", "option1": "x", "option2": "y", "answer": 1}
    with pytest.raises(InputError, match="from 0 or 1"):
        read_benchmark(write(tmp_path / "a.jsonl", [row]))


def test_a_table_with_more_choices_than_four(tmp_path):
    (tmp_path / "law.csv").write_text("question,A,B,C,D,E,answer\nq,v,w,x,y,z,E\nr,v,w,x,,,C\n")
    expected = [("q", tuple("vwxyz"), "E"), ("r", tuple("vwx"), "C")]
    assert asked(read_benchmark(tmp_path / "law.csv").test) == {"law": expected}


@pytest.mark.usefixtures("direct")
def test_mmlu_pro(mmlu, llama, tmp_path):
    def row(question, options, answer):
        return {"question": question, "options": options, "answer": answer, "category": "law"}

    write(tmp_path / "pro/data/validation.parquet", [row("shot?", ["m", "n", "N/A"], "B")])
    rows = [row("ten?", list("qrstuvwxyz"), "I"), row("three?", list("xyz"), "B")]
    write(tmp_path / "pro/data/test-00000-of-00001.parquet", rows)
    assert list(mmlu("--data", tmp_path / "pro", "--shots", 1).json["subjects"]) == ["law"]
    table, plain = tiny_mmlu.predictions(tmp_path / "run"), tiny_mmlu.Plain(llama)
    start = "The following are multiple choice questions (with answers) about  law.\n\n"
    for one, logprobs, prediction in zip(rows, table["logprobs"], table["prediction"], strict=True):
        lines = dict(zip("ABCDEFGHIJ", one["options"], strict=False))
        text = "".join(f"\n{letter}. {option}" for letter, option in lines.items())
        text = f"{start}shot?\nA. m\nB. n\nAnswer: B\n\n{one['question']}{text}\nAnswer:"
        expected = [plain.logprob(text, letter) for letter in lines]
        np.testing.assert_allclose(logprobs, expected, atol=1e-3)
        assert prediction == list(lines)[np.argmax(expected)]


@pytest.mark.usefixtures("direct")
@pytest.mark.parametrize(
    "logprobs",
    [
        '{"tokens": ["A"], "token_logprobs": [-0.1], "top_logprobs": [{"A":-9, "B":-3, " ":-4}]}',
        '{"top_logprobs": [{"A": -0.1, "B": -3, "A": -9}]}',
        '{"content": [{"top_logprobs": [{"token": "A", "logprob": -0.1}, '
        '{"token": "B", "logprob": -3}, {"token": "A", "logprob": -9}]}]}',
    ],
)
def test_two_tokens_that_a_server_spells_alike(mmlu, tmp_path, monkeypatch, logprobs):
    reply = f'{{"choices": [{{"text": " A", "logprobs": {logprobs}}}]}}'
    monkeypatch.setattr(httpx.Client, "post", lambda *_, **__: httpx.Response(200, text=reply))
    assert mmlu("--server", "http://localhost:1/v1", "--model", "m", "--limit", 1).code == 0
    table = tiny_mmlu.predictions(tmp_path / "run")
    assert table["prediction"] == ["A"] * 3 and table["logprobs"][0] == [-0.1, -3, None, None]
