"""The chunk stage in several parts, against the tokenizer's library and plain `json`."""

import json
import os
import shutil
import threading
import time
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
import tiny
import torch
from places import ROOT
from tokenizers import Tokenizer

from nearfield.core.corpus import batches
from nearfield.core.job import compaction
from nearfield.core.job.crew import Crew
from nearfield.core.job.output_folder import writing_to
from nearfield.core.retrieval.chunk import new_documents, piece_writer, reading
from nearfield.core.retrieval.chunk.chunking import Chunker
from nearfield.core.retrieval.job import Chunking, prepare_corpus_job
from nearfield.core.retrieval.settings import IndexSettings
from nearfield.storage import InputError, open_result
from nearfield.storage.corpus.reader import Corpus
from nearfield.storage.folder import pieces
from nearfield.storage.folder.manifest import Manifest
from nearfield.storage.formats import json_files
from nearfield.storage.inputs import parts

SIZE = 16


class Counting(Crew):
    def __init__(self):
        super().__init__()
        self.parts = []

    def each(self, name, work, *shared, over, **options):
        self.parts += [part for shard in over for part in shard] if name == "chunk" else []
        return super().each(name, work, *shared, over=over, **options)


@pytest.fixture
def small(monkeypatch):
    """Parts of a few documents, which are chunked one by one."""

    def shrink(part=1500, batch=1, piece=1 << 20):
        monkeypatch.setattr(parts, "PART_BYTES", part)
        monkeypatch.setattr(parts, "SMALL_BYTES", 0)
        monkeypatch.setattr(json_files, "BLOCK_BYTES", batch)
        monkeypatch.setattr(batches, "_BATCH_CHARACTERS", batch)
        monkeypatch.setattr(new_documents, "BATCH_CHARACTERS", batch)
        monkeypatch.setattr(piece_writer, "PIECE_BYTES", piece)

    return shrink


@pytest.fixture(autouse=True)
def cores(monkeypatch):
    """Two read one part at a time, and twelve read three."""

    def have(count):
        monkeypatch.setattr(torch, "get_num_threads", lambda: count)

    have(2)
    return have


@pytest.fixture
def stage(model, tokenizer, tmp_path):
    """The stage alone. Its table is made the folder's current one."""

    def run(source, out="out", chunking=None, watch=lambda root: None, **options):
        settings = IndexSettings(
            model=str(model), tokenizer=str(tokenizer), chunk_size=SIZE, devices="cpu", **options
        )
        job = prepare_corpus_job(tmp_path / "unused", settings)
        with writing_to(tmp_path / out) as root:
            job, crew = replace(job, root=root, chunking=chunking or job.chunking), Counting()
            before = watch(root)
            done = reading.chunk_corpus(job, [str(source)], settings, crew)
            watched = before, watch(root)
            skipped = pq.read_table(done.skipped_path).to_pylist() if done.skipped else []
            Manifest("0", 1, "", {}, "model", done.documents, "", None, None, {}).publish(root)
        corpus = Corpus(root, done.documents)
        return SimpleNamespace(
            corpus=corpus, skipped=skipped, parts=crew.parts, changes=done.changes, watched=watched
        )

    return run


@pytest.fixture
def expected(tokenizer):
    library = Tokenizer.from_file(str(tokenizer / "tokenizer.json"))

    def chunks(texts):
        encoded = {name: library.encode(text).ids for name, text in texts.items()}
        return [
            (name, ids[start:], library.decode(ids[start : start + SIZE]))
            for name, ids in encoded.items()
            for start in range(0, len(ids), SIZE)
        ]

    return chunks


def chunks_of(corpus):
    found = []
    for chunk, text in enumerate(corpus.texts(np.arange(len(corpus)))):
        onward = corpus.tokens_onward(chunk).tolist()
        assert corpus.tokens(chunk).tolist() == onward[:SIZE]
        found.append((corpus.document_id(corpus.chunk_documents[chunk]), onward, text))
    return found


def files_in(root):
    return {path: path.stat().st_mtime_ns for path in root.glob("*/*/*")}


def counted(name):
    """Bytes that this process has passed to `read` or to `write`."""
    if not (path := Path("/proc/self/io")).exists():
        pytest.skip("the system does not count a process's bytes")
    return lambda _: int(path.read_text().partition(f"{name}:")[2].split()[0])


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\n"])
@pytest.mark.parametrize("part", [40, 1500, 1 << 20])
def test_parts_give_what_the_whole_file_holds(
    stage, small, cores, expected, tmp_path, part, ending
):
    cores(12 if ending == "\r\n" else 2)
    small(part, piece=600)
    lines, texts, bad = [], {}, []
    step = 1 + ending.count("\r\r")
    for number, text in enumerate([*tiny.documents(20).values()] * 2):
        line, record = 1 + step * len(lines), {"content": text if number % 9 else ""}
        if number % 4 == 0:
            record["id"] = f"own-{number % 28}"
        if record.get("id") in texts:
            bad.append((line, f"first used in {tmp_path / 'c.jsonl'}, line "))
        else:
            texts[record.get("id", f"c.jsonl:{line}")] = record["content"]
        lines += ["\ufeff" * (number % 13 == 0) + json.dumps(record), *[""] * (number % 3)]
        if number % 11 == 10:
            bad.append((1 + step * len(lines), "no field 'content'"))
            lines.append('{"body": "the first object has settled the field"}')
    assert lines[-1]  # so the file ends with no newline
    (source := tmp_path / "c.jsonl").write_bytes(ending.join(lines).encode())
    done = stage(source, on_error="skip")
    assert (len(done.parts) > 4) == (part < 1 << 20)
    assert chunks_of(done.corpus) == expected(texts)
    assert done.corpus.table.documents == len(texts)
    assert [row["line"] for row in done.skipped] == [line for line, _ in bad]
    assert all(words in row["reason"] for row, (_, words) in zip(done.skipped, bad, strict=True))


@pytest.mark.parametrize("count", [2, 12])
def test_the_first_fault_in_the_corpus_is_the_one_reported(stage, small, cores, tmp_path, count):
    cores(count)
    small(300)
    (folder := tmp_path / "corpus").mkdir()
    lines = tiny.write_corpus(folder / "a.jsonl", tiny.documents(30)).read_text().splitlines()
    (folder / "b.jsonl.gz").write_bytes(b"\x1f\x8b cut short")
    faults = [
        (19, lines[11], r"a.jsonl, line 20: repeated id 'doc-0-11', first used in .*, line 12;"),
        (24, "{", "a.jsonl, line 25: not valid JSON"),
        (0, lines[0], "Cannot read .*b.jsonl.gz"),
    ]
    for first, (_, _, message) in enumerate(faults):
        changed = dict(enumerate(lines)) | {place: line for place, line, _ in faults[first:]}
        (folder / "a.jsonl").write_text("\n".join(changed.values()))
        with pytest.raises(InputError, match=message):
            stage(folder)


def test_a_bad_record_spares_the_parts_after_it(stage, small, tmp_path):
    small()
    source = tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(50))
    source.write_text('{"text": 5}\n' + source.read_text())
    with pytest.raises(InputError, match="line 1: field 'text' is of type int"):
        stage(source)
    assert len(list(tmp_path.glob("out/chunks/*"))) <= 1


@pytest.mark.parametrize("change", [lambda text: text[:-900], lambda text: " " + text])
def test_a_file_that_changes_under_its_parts_is_refused(
    stage, small, tmp_path, monkeypatch, change
):
    small()
    source = tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(30))

    def cut_then_change(*arguments):
        cut = parts.cut_into_parts(*arguments)
        source.write_text(change(source.read_text()))
        return cut

    monkeypatch.setattr(reading, "cut_into_parts", cut_then_change)
    with pytest.raises(InputError, match="changed while it was read"):
        stage(source, on_error="skip")


def test_workers_that_do_not_see_the_corpus_leave_it_to_the_caller(
    stage, expected, tmp_path, monkeypatch
):
    source = tiny.write_corpus(tmp_path / "c.jsonl", texts := tiny.documents(5))

    def elsewhere(self, name, work, *arguments):
        source.rename(tmp_path / "hidden")
        try:
            return work(*arguments)
        finally:
            (tmp_path / "hidden").rename(source)

    monkeypatch.setattr(Counting, "one", elsewhere)
    done = stage(source)
    assert chunks_of(done.corpus) == expected(texts) and not done.parts


def test_a_run_that_dies_loses_only_the_piece_under_way(stage, small, tmp_path, monkeypatch):
    small(6000, piece=2000)
    source = tiny.write_corpus(tmp_path / "c.jsonl", tiny.documents(80))
    whole, chunk, chunked = stage(source, "whole").corpus, Chunker.chunk_packed, []

    def dying(self, documents):
        chunked.extend(documents.strings())
        if len(chunked) == 50:
            raise KeyboardInterrupt
        return chunk(self, documents)

    monkeypatch.setattr(Chunker, "chunk_packed", dying)
    with pytest.raises(KeyboardInterrupt):
        stage(source)
    before = len(chunked)
    assert stage(source).corpus.table.checksum == whole.table.checksum
    assert sum(map(len, set(chunked[:50]) & set(chunked[before:]))) < 2000 + 1000


def test_an_error_in_one_part_stops_those_beside_it(stage, small, cores, tmp_path, monkeypatch):
    cores(12)
    small(3000)
    stopped, all_begun = [], threading.Barrier(3, timeout=30)

    def endless(segment, fields, advance, blocks):
        all_begun.wait()
        if segment.span.start == 0:
            raise MemoryError
        with pytest.raises(CancelledError):
            for _ in range(3000):
                advance(0)
                time.sleep(0.01)
        stopped.append(segment.span.start)
        yield from ()

    monkeypatch.setattr(batches, "read_segment", endless)
    source = tiny.write_corpus(tmp_path / "c.jsonl", {str(n): "a" * 270 for n in range(30)})
    with pytest.raises(MemoryError):
        stage(source)
    assert len(set(stopped)) == len(stopped) == 2


class TestUpdates:
    @pytest.fixture
    def texts(self):
        """Of about 20 chunks each."""
        texts = tiny.documents(3000, words=(130, 150))
        return {f"a-collection/{name}": text for name, text in texts.items()}

    def test_a_small_edit_writes_little(self, stage, small, texts, expected, tmp_path):
        small(200_000, batch=20_000)
        first = stage(source := tiny.write_corpus(tmp_path / "c.jsonl", texts))
        texts |= dict.fromkeys(list(texts)[::1000], "") | {"new": "words", "newer": "more words"}
        texts[next(iter(texts))] = "edited"
        done = stage(tiny.write_corpus(source, texts), watch=counted("wchar"))
        assert len(done.corpus) < 22 * len(texts)
        assert np.diff(done.watched)[0] < 24 * len(done.corpus)
        assert len(done.corpus.pieces) == len(first.corpus.pieces) + 1
        assert list(vars(done.changes).values()) == [2, 3, 0, 2997]
        assert chunks_of(done.corpus)[::97] == expected(texts)[::97]

    def test_an_idle_run_reads_the_corpus_and_little_else(
        self, stage, small, texts, tmp_path, monkeypatch
    ):
        small(1_000_000, batch=20_000)
        texts |= {"again": "a text that only a repeated id has"}
        source = tiny.write_corpus(tmp_path / "c.jsonl", texts)
        source.write_text(source.read_text().replace('"again"', f'"{next(iter(texts))}"'))
        first = stage(source, on_error="skip", encoding="utf-8")
        before = files_in(tmp_path / "out")
        monkeypatch.setattr(pieces, "file_checksum", None)
        done = stage(source, on_error="skip", encoding="utf-8", watch=counted("rchar"))
        assert 1 <= np.diff(done.watched)[0] / source.stat().st_size < 1.15
        assert done.corpus.table.name == first.corpus.table.name and done.changes.reused == 3000
        assert files_in(tmp_path / "out") == before

    @pytest.mark.parametrize("array", ["keys", "tokens", "chunk_counts", "content_hashes"])
    def test_damage_that_leaves_no_trace_is_rebuilt(self, stage, small, expected, tmp_path, array):
        small()
        source = tiny.write_corpus(tmp_path / "c.jsonl", texts := tiny.documents(30))
        path = stage(source).corpus.pieces[1].path / f"{array}.npy"
        times, content = path.stat(), path.read_bytes()
        path.write_bytes(content[:-8] + bytes([content[-8] ^ 1]) + content[-7:])
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        if array == "tokens":  # which an update does not read, so it takes a `verify` to notice
            assert not stage(source).corpus.pieces[1].is_intact()
        corpus = stage(tiny.write_corpus(source, texts := texts | {"new": "words"})).corpus
        assert chunks_of(corpus) == expected(texts)
        assert all(piece.is_intact() for piece in corpus.pieces)

    def test_compaction_keeps_every_chunk(self, stage, expected, tmp_path):
        texts = {"empty": ""}
        for seed in range(12):
            texts |= tiny.documents(3, seed)
            del texts[f"doc-{seed - 1}-1" if seed else "doc-0-0"]
            corpus = stage(tiny.write_corpus(tmp_path / "c.jsonl", texts)).corpus
            assert chunks_of(corpus) == expected(texts)
        assert len(corpus.pieces) == 1 + 4


def test_compaction_follows_the_size_of_the_change():
    used = np.array([100_000] * 20 + [3000] * 12)
    stored = [SimpleNamespace(full=rows > 3000, rows=rows * 2.5) for rows in used]
    moved = used[compaction.scattered(stored, used)]
    assert moved.tolist() == [3000] * 6  # a hundredth
    assert compaction.scattered(stored, used, changed_rows=3_000_000).all()
    assert not compaction.scattered(stored[:28], used[:28]).any()


def test_a_folder_of_format_1_is_updated_with_no_tokenizer(stage, tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "format-1" / "map", tmp_path / "out")
    released = open_result(folder).corpus
    names = [released.document_id(number) for number in range(released.table.documents)]
    texts, chunks = dict.fromkeys(names, ""), chunks_of(released)
    for name, _, text in chunks:
        texts[name] += text

    class Released(Chunking):
        fingerprint = released.pieces[1].path.name

    stream, starts, ends = (
        np.load(released.table.path / f"{name}.npy")
        for name in ("tokens", "chunk_starts", "document_ends")
    )
    assert [onward for _, onward, _ in chunks] == [
        stream[start:end].tolist() for start, end in zip(starts, ends, strict=True)
    ]
    chunking, source = Released(tmp_path / "absent", "", SIZE, SIZE, False), tmp_path / "c.jsonl"
    same = stage(tiny.write_corpus(source, texts), chunking=chunking).corpus
    assert same.table.checksum == released.table.checksum
    shutil.copy(folder / "snapshots" / "deb8c30a876580f5.json", folder / "manifest.json")
    del texts[names[0]]
    done = stage(tiny.write_corpus(source, texts), chunking=chunking)
    assert chunks_of(done.corpus) == [chunk for chunk in chunks if chunk[0] != names[0]]
    assert (done.changes.removed, done.changes.reused) == (1, len(texts))
