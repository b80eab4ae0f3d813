"""Files past the limits. As a script, it reads one under a cap on memory and reports."""

import gzip
import json
import os
import resource
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CAP = 2 << 30
MIB = 1 << 20


def bomb(unit, start=b""):
    """Ten gigabytes, in frames of zstd."""

    def write(path):
        frame = pa.compress(unit * (10 * MIB // len(unit)), "zstd", asbytes=True)
        path.write_bytes(pa.compress(start, "zstd", asbytes=True) + frame * 1000)

    return write


def endless(start, unit):
    def write(path):
        with path.open("wb") as file:
            file.writelines([start, *[unit * (MIB // len(unit))] * 300])

    return write


def repeated(column, value, rows, **others):
    """Parquet stores the value once."""

    def write(path):
        coded = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [value])
        table = pa.table({column: coded} | {name: [one] * rows for name, one in others.items()})
        pq.write_table(table, path, compression="zstd", store_schema=False)

    return write


def null_rows(path):
    table = pa.table({"text": pa.nulls(5_000_000, pa.string())})
    with pq.ParquetWriter(path, table.schema) as writer:
        for _ in range(20):
            writer.write_table(table, len(table))


def archive(path):
    member = tarfile.TarInfo("test/anatomy_test.csv")
    member.size = 10_000 * MIB
    path.write_bytes(gzip.compress(member.tobuf()) + gzip.compress(bytes(10 * MIB)) * 1000)


def aliases(path):
    lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12))
    path.write_text("\n".join(["a0: &a0 [x]", *lines]))


def wide_vectors(path):
    np.lib.format.open_memmap(path, "w+", np.float16, (2, 100_000_000))


EXPANDS, TOO_LONG = "expands over 200-fold", "268,435,456"
# A file's name: its reader, what writes it, and words of the refusal.
CASES = {
    "one-line.jsonl.zst": ("corpus", bomb(b"x"), EXPANDS),
    "blank-lines.jsonl.zst": ("corpus", bomb(b"\n"), EXPANDS),
    "good-records.jsonl.zst": ("corpus", bomb(b'{"text": "a"}\n'), EXPANDS),
    "empty-rows.csv.zst": ("speech", bomb(b",\n", b"id,duration\n"), EXPANDS),
    "long.txt": ("corpus", endless(b"", b"word\n"), TOO_LONG),
    "long-line.jsonl": ("corpus", endless(b'{"text": "', b"x"), TOO_LONG),
    "long-item.json": ("corpus", endless(b'[{"text": "', b"x"), TOO_LONG),
    "open-quote.csv": ("corpus", endless(b'text\n"', b"some words " * 9 + b"\n"), "268435456"),
    "nested.json": ("corpus", endless(b"", b"["), "nested too deeply"),
    "one-text.parquet": ("corpus", repeated("text", "x" * 20 * MIB, 10_000), EXPANDS),
    "one-id.parquet": ("speech", repeated("id", "x" * 20 * MIB, 10_000, duration=1.0), EXPANDS),
    "null-rows.parquet": ("corpus", null_rows, EXPANDS),
    "long-label.parquet": ("groups", repeated("group", "x" * MIB, 10_000), "4,096 characters"),
    "wide.npy": ("vectors", wide_vectors, "65,536"),
    "data.tar.gz": ("mmlu", archive, EXPANDS),
    "aliases.yaml": ("jobs", aliases, "200,000 values"),
}


def refusal(name, folder):
    """The message, the seconds and the peak memory of a process that reads this case."""
    reader, write, _ = CASES[name]
    write(path := folder / name)
    # Arrow's own allocator reserves more addresses than the cap.
    environment = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
    try:
        command = [sys.executable, __file__, reader, path]
        return json.loads(subprocess.check_output(command, env=environment))
    finally:
        path.unlink()


def main(reader, name):
    from nearfield.core.benchmarks.items.mmlu import read_benchmark
    from nearfield.core.corpus.batches import PartReader
    from nearfield.storage import InputError
    from nearfield.storage.formats.documents import Fields
    from nearfield.storage.formats.job_files import read_yaml
    from nearfield.storage.inputs.finding import find_input_files
    from nearfield.storage.inputs.parts import cut_into_parts
    from nearfield.storage.inputs.vector_files import open_vectors, read_groups
    from nearfield.storage.speech.manifests import listings

    def corpus():
        for part in cut_into_parts(find_input_files([name]).files, Fields()):
            for batch in PartReader(part, Fields()).batches(int):
                if bad := batch.select(["line", "reason"]).drop_null().to_pylist():
                    raise InputError(f"{name}, line {bad[0]['line']}: {bad[0]['reason']}.")
                yield batch

    read = {
        "corpus": corpus,
        "speech": lambda: (entry for listing in listings([name]) for entry in listing.entries),
        "groups": lambda: read_groups(name, None, "", 10_000),
        "vectors": lambda: open_vectors(name, None, "").unit_blocks(),
        "mmlu": lambda: read_benchmark(Path(name)).test,
        "jobs": lambda: read_yaml(Path(name)),
    }[reader]
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    start, message = time.perf_counter(), ""
    try:
        for _ in read():
            pass
    except InputError as error:
        message = str(error)
    status = Path("/proc/self/status").read_text()
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    print(json.dumps({"message": message, "seconds": time.perf_counter() - start, "bytes": peak}))


if __name__ == "__main__":
    main(*sys.argv[1:])
