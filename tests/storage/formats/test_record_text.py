import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearfield.storage.formats.documents import Fields
from nearfield.storage.inputs.finding import find_input_files
from nearfield.storage.inputs.parts import read_documents

TASKS = [
    {"output": "Bonjour", "instruction": "Translate", "input": "Hello", "source": "web"},
    {"output": "Four", "instruction": "Add two and two", "input": "", "source": "web"},
]


def read(folder, name, rows, **fields):
    path = folder / name
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    [file] = find_input_files([str(path)]).files
    return list(read_documents(file, Fields(**fields), int))


def texts(*arguments, **fields):
    return [record.text for record in read(*arguments, **fields)]


formats = pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])


@formats
def test_several_fields_by_their_usual_names_or_as_named(name, tmp_path):
    assert texts(tmp_path, name, TASKS) == [
        "Translate\n\nHello\n\nBonjour",
        "Add two and two\n\nFour",
    ]
    assert texts(tmp_path, name, TASKS, text="Output, source") == ["Bonjour\n\nweb", "Four\n\nweb"]


def test_a_field_that_the_first_record_lacks_is_read_in_the_others(tmp_path):
    rows = [{"prompt": "a", "chosen": "b"}, {"prompt": "a", "chosen": "b", "rejected": ["c", 4]}]
    assert texts(tmp_path, "a.jsonl", rows) == ["a\n\nb", "a\n\nb\n\nc\n\n4"]


def test_a_mistyped_one_of_several_fields_is_named(tmp_path):
    assert "no field 'ouput'" in read(tmp_path, "a.jsonl", TASKS, text="input,ouput")[0].reason


@formats
def test_a_task_beside_the_text_is_read_when_asked_for(name, tmp_path):
    rows = [{"article": "Long", "question": "Why?", "answer": "So"}]
    assert texts(tmp_path, name, rows) == ["Long"]
    assert texts(tmp_path, name, rows, more_texts=True) == ["Long\n\nWhy?\n\nSo"]
    assert texts(tmp_path, name, [{"text": "Story", "prompt": "Write"}], more_texts=True) == [
        "Story\n\nWrite"
    ]


@formats
@pytest.mark.parametrize("other", ["body", "Content", "instruction"])
def test_empty_text_beside_a_filled_field_is_refused(name, other, tmp_path):
    rows = [{"id": "1", "text": "a", other: "b"}, {"id": "2", "text": " ", other: "c"}]
    rows.append({"id": "3", "text": "", other: ""})
    good, bad, empty = read(tmp_path, name, rows)
    assert (good.text, empty.text) == ("a", "") and f"text,{other.lower()}" in bad.reason.lower()
    assert texts(tmp_path, name, rows, text=f"text,{other}")[1].strip() == "c"


def test_reasoning_and_tool_calls_are_text_in_every_form(tmp_path):
    arguments = {"town": "Keld\nNorth", "id": 5}
    call = {"id": "c1", "function": {"arguments": json.dumps(arguments), "name": "forecast"}}
    blocks = [
        {"type": "thinking", "thinking": "Hm", "signature": "x"},
        {"type": "text", "text": "Wait"},
        {"type": "tool_use", "id": "t9", "name": "forecast", "input": arguments},
    ]
    turns = [
        {"role": "assistant", "reasoning_content": "Hm", "content": "Wait", "tool_calls": [call]},
        {"role": "assistant", "content": blocks},
    ]
    one, other = texts(tmp_path, "a.jsonl", [{"messages": [turn]} for turn in turns])
    assert one == "Hm\n\nWait\n\nforecast\n\nid: 5\n\ntown: Keld\nNorth"
    assert one.packed == other.packed
