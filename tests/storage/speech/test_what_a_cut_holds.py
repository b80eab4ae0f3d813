"""A cut is the audio and the text that its manifest meant."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from spoken import RATE, all_cuts, clip, write_lines

from nearfield.core.speech import PlanSampler
from nearfield.storage import InputError

pytestmark = pytest.mark.usefixtures("direct")
same = np.testing.assert_array_equal


def texts(folder):
    return {name: cut.supervisions[0].text for name, cut in all_cuts(folder).items()}


def test_cuts_equal_those_of_nemos_adapter(batches, nemo_adapters, tmp_path):
    clip(tmp_path / "mono.wav"), clip(tmp_path / "three.wav", channels=3)
    rows = [
        {"audio_filepath": "mono.wav", "text": "eins", "lang": "de", "task": {"pnc": True}},
        {"audio_filepath": "mono.wav", "text": "one", "lang": "en", "_skipme": ""},
        {"audio_filepath": "mono.wav", "text": "no", "_skipme": "bad text"},
        {"audio_filepath": "absent.wav", "_skipme": True},
        {"audio_filepath": "three.wav", "text": "", "offset": 0.25, "duration": 0.125},
        {"audio_filepath": "three.wav", "text": "third", "channel_selector": 2},
    ]
    manifest = write_lines(tmp_path / "m.json", [{"duration": 0.5} | row for row in rows])
    summary = batches(manifest).json
    assert (summary["utterances"], summary["marked"], summary["renamed"]) == (4, 2, 1)
    assert sorted(n for batch in PlanSampler(tmp_path / "plan") for n in batch) == [0, 1, 4, 5]
    ours, names = all_cuts(tmp_path), ["mono.wav", "mono.wav#2", "three.wav@0.25", "three.wav"]
    assert set(pq.read_table(tmp_path / "plan/plan.parquet")["id"].to_pylist()) == set(names)
    for name, theirs in zip(names, nemo_adapters.loose(manifest), strict=True):
        said, custom = theirs.supervisions[0], theirs.custom
        if "channel_selector" in custom:
            theirs = nemo_adapters.select_channel(theirs, "channel_selector")
        same(ours[name].load_audio(), theirs.load_audio())
        assert ours[name].custom == custom | {"dataloading_info": ours[name].dataloading_info}
        own = ours[name].supervisions[0]
        assert (own.text, own.language) == (said.text, said.language)


def test_texts_in_files_and_channels_in_files(batches, nemo_adapters, tmp_path):
    both = np.vstack([clip(tmp_path / "left.wav"), clip(tmp_path / "right.wav")])
    text = write_lines(tmp_path / "a.txt", ["guten tag"])
    row = {"audio_filepath": ["left.wav", "right.wav"], "text_filepath": str(text), "duration": 0.5}
    manifest = write_lines(tmp_path / "m.json", [row])
    theirs = nemo_adapters.parse_line(manifest.read_text(), str(manifest))
    for flag, expected in {"": both, "1": both[1:], "average": both.mean(0, keepdims=True)}.items():
        assert batches(manifest, *["--channel-selector", flag] * bool(flag)).code == 0
        [cut] = all_cuts(tmp_path).values()
        np.testing.assert_allclose(cut.load_audio(), expected, atol=1e-4)
        assert cut.supervisions[0].text == theirs["text"] == "guten tag"
        assert [one.source for one in cut.recording.sources] == theirs["audio_file"] or flag
    assert batches(manifest, "--channel-selector", 2).code == 0
    with pytest.raises(InputError, match="asks for channel 2"):
        all_cuts(tmp_path)
    clip(tmp_path / "right.wav", 0.25)
    with pytest.raises(InputError, match="differ in rate or length"):
        all_cuts(tmp_path)


@pytest.mark.parametrize(
    ("header", "cells", "flags"),
    [
        ("start,duration", lambda n: f"{n / 4},0.25", "--start-field start --time-unit seconds"),
        (
            "start,end",
            lambda n: f"{n / 4},{n / 4 + 0.25}",
            "--start-field start --end-field end --time-unit seconds",
        ),
        (
            "start,stop,duration",
            lambda n: f"{n * 2000},{n * 2000 + 2000},0.25",
            "--start-field start --end-field stop --time-unit samples",
        ),
        ("start,duration", lambda n: f"{n * 2000},0.25", "--start-field start --time-unit samples"),
        (
            "start,frames",
            lambda n: f"{n * 2000},2000",
            "--start-field start --duration-field frames --time-unit samples",
        ),
    ],
)
def test_rows_that_share_a_file_must_say_what_their_times_mean(
    batches, tmp_path, header, cells, flags
):
    audio = clip(tmp_path / "book.wav", 1)
    rows = [f"u{n},book.wav,{cells(n)}" for n in range(3)]
    table = write_lines(tmp_path / "t.csv", [f"ID,wav,{header}", *rows])
    batches(table, "--on-error", "skip").refused("--start-field", "--end-field", "or samples")
    assert batches(table, *flags.split()).code == 0
    for n in range(3):
        same(all_cuts(tmp_path)[f"u{n}"].load_audio(), audio[:, n * 2000 : n * 2000 + 2000])


def test_samples_are_not_taken_for_seconds(batches, tmp_path):
    table = write_lines(tmp_path / "t.csv", ["id,wav,start,stop,duration", "u,a.wav,0,2000,0.25"])
    flags = "--start-field", "start", "--end-field", "stop"
    batches(table, *flags).refused("--time-unit")
    batches(table, *flags, "--time-unit", "seconds").refused("2000 s after", "0.25 s")
    clip(tmp_path / "a.wav", 0.1)
    batches(table, *flags, "--time-unit", "samples").refused("sample 2000", "has 800")
    batches(table).refused("line 2", "end 2000", "audio of 0.1 s")


def timed_row(folder, fields, name):
    """With an audio file of two seconds."""
    row = {"id": "u", "wav": "a.wav", **fields}
    rows = [row] if name.endswith("json") else [",".join(row), ",".join(map(str, row.values()))]
    return write_lines(folder / name, rows), clip(folder / "a.wav", 2)


@pytest.mark.parametrize("name", ["t.csv", "t.json"])
@pytest.mark.parametrize(
    ("fields", "start", "end"),
    [
        ({"start": 0.5, "end": 1.25}, 0.5, 1.25),
        ({"start": 0.5, "end": 1.25, "duration": 0.75}, 0.5, 1.25),
        ({"start": 0.0625, "end": 2}, 0.0625, 2),
        ({"start": 1, "end": 2.04}, 1, 2),
        ({"start": 0.5, "duration": 0.75}, 0.5, 1.25),
        ({"start_time": 0.5, "end_time": 1.25}, 0.5, 1.25),
        ({"offset": 0.5, "end": 1.25}, 0.5, 1.25),
        ({"start": 4000, "stop": 10_000, "duration": 0.75}, 0.5, 1.25),
        ({"start": 500, "end": 1250, "duration": 0.75}, 0.5, 1.25),
        ({"start": 0.5, "end": 2.5}, 0, 2),
        ({"start": 70, "end": 72, "duration": 2}, 0, 2),
        ({"start": 70, "end": 73, "duration": 2}, 0, 2),
        ({"start": 70, "duration": 2}, 0, 2),
        ({"start": 80_000, "end": 96_000}, 0, 2),
        ({"start": "0:01:10", "end": "0:01:12", "duration": 2}, 0, 2),
        ({"start": 70, "end": 71, "offset": 0.5, "duration": 1}, 0.5, 1.5),
    ],
)
def test_the_audios_length_says_what_a_start_and_end_mean(
    batches, tmp_path, name, fields, start, end
):
    manifest, audio = timed_row(tmp_path, fields, name)
    assert batches(manifest).json["hours"] == pytest.approx((end - start) / 3600)
    same(all_cuts(tmp_path)["u"].load_audio(), audio[:, int(start * RATE) : int(end * RATE)])


@pytest.mark.parametrize(
    "fields",
    [
        {"start": 1.5, "end": 2.5},
        {"start": 70, "end": 71, "duration": 1},
        {"start": 0.5, "end": 1, "duration": 2},
        {"start": 4000, "end": 10_000},
        {"start": 4000, "end": 10_000, "duration": 2},
        {"start": 0.5},
        {"start": "", "end": 1},
        {"start": 1, "end": 0.5},
        {"start": "0:00:01", "end": 2},
        {"wav": "absent.wav", "start": 1, "end": 2, "duration": 1},
    ],
)
def test_times_that_the_length_does_not_explain(batches, tmp_path, fields):
    batches(timed_row(tmp_path, fields, "t.csv")[0]).refused("line 2", "--start-field")


def test_a_folder_with_metadata(batches, tmp_path):
    folder = tmp_path / "data"
    for name in ("train/a", "train/b", "train/bare", "train/marked", "test/c"):
        clip(folder / f"{name}.wav")
    rows = ["file_name,transcription,_skipme", "b.wav,two,False", "a.wav,one,", "marked.wav,x,1"]
    table = write_lines(folder / "train/metadata.csv", rows)
    write_lines(folder / "test/metadata.jsonl", [{"file_name": "./c.wav", "text": "three"}])
    assert batches(table).code == 0
    assert texts(tmp_path) == {"a.wav": "one", "b.wav": "two"}
    batches(folder).refused("bare.wav has no row of metadata")
    summary = batches(folder, "--on-error", "skip").json
    assert (summary["skipped"], summary["marked"]) == (1, 1)
    assert texts(tmp_path) == {"train/a": "one", "train/b": "two", "test/c": "three"}
    (folder / "train/b.wav").unlink()
    batches(folder).refused("metadata.csv, line 2", "b.wav")
    write_lines(table, ["clip,words", "a.wav,one"])
    batches(folder).refused("metadata.csv", "--audio-field")


def test_a_wenet_list(batches, tmp_path):
    audio = clip(tmp_path / "a.wav")
    row = {"key": "whole", "wav": "a.wav", "txt": "x"}
    part = row | {"key": "part", "start": 0.25, "end": 0.375}
    assert batches(write_lines(tmp_path / "data.list", [row, part])).code == 0
    assert texts(tmp_path) == {"whole": "x", "part": "x"}
    same(all_cuts(tmp_path)["part"].load_audio(), audio[:, RATE // 4 : 3 * RATE // 8])


SAID = {"a": '"Well, so, it began', "b": 'and "ended," he said', "c": 'at last"'}


def test_ljspeech(batches, tmp_path):
    audio = {name: clip(tmp_path / "data/wavs" / f"{name}.wav") for name in SAID}
    rows = [f"{name}|{text}|{text.upper()}" for name, text in SAID.items()]
    assert "no header" in batches(write_lines(tmp_path / "data/metadata.csv", rows)).err
    assert texts(tmp_path) == SAID
    for name, cut in all_cuts(tmp_path).items():
        same(cut.load_audio(), audio[name])
        assert cut.normalized_text == SAID[name].upper()
    assert batches(tmp_path / "data").code == 0
    assert texts(tmp_path) == {f"wavs/{name}": text for name, text in SAID.items()}
    speakers = write_lines(tmp_path / "data/metadata.csv", ["a|ann|It began at last"])
    batches(speakers).refused("--columns")


@pytest.mark.parametrize("delimiter", "|\t;,")
@pytest.mark.parametrize("header", [False, True])
def test_unpaired_quotes_with_any_delimiter(batches, tmp_path, delimiter, header):
    said = {f"{name}.wav": text.replace(delimiter, "") for name, text in SAID.items()}
    for name in said:
        clip(tmp_path / name)
    rows = [("path", "text")] * header + list(said.items())
    assert batches(write_lines(tmp_path / "t.txt", map(delimiter.join, rows))).code == 0
    assert texts(tmp_path) == said


def test_flags_name_the_columns_of_any_other_table(batches, tmp_path):
    clip(tmp_path / "audio/7.flac")
    bare = write_lines(tmp_path / "t.csv", ["7|ann|hello"])
    batches(bare).refused("--columns")
    batches(bare, "--columns", "id,text").refused("2 columns", "has 3")
    pattern = "--audio-pattern", "audio/{id}.flac"
    assert batches(bare, "--columns", "id,speaker,text", *pattern).code == 0
    assert texts(tmp_path) == {"7": "hello"}
    row = {"Utt": "u", "File": "audio/7.flac", "Words": "hi", "Len": 0.25}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "t.parquet")
    write_lines(tmp_path / "t.tsv", ["\t".join(row), "\t".join(map(str, row.values()))])
    flags = [
        "--id-field",
        "utt",
        "--audio-field",
        "file",
        "--text-field",
        "words",
        "--duration-field",
        "len",
    ]
    for table in (
        tmp_path / "t.parquet",
        tmp_path / "t.tsv",
        write_lines(tmp_path / "t.json", [row]),
    ):
        batches(table).refused("--audio-field")
        batches(table, *flags, "--lang-field", "tongue").refused("'tongue'")
        assert batches(table, *flags).code == 0
        assert texts(tmp_path) == {"u": "hi"} and all_cuts(tmp_path)["u"].duration == 0.25
