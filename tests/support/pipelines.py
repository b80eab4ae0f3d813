"""Sources, a pipeline's file, and all that a run of it leaves for its user."""

import json
import random

import curated
import pyarrow.parquet as pq
import tiny
import tiny_mmlu
import yaml

LEAK = " ".join(tiny_mmlu.rows("anatomy", "test")[2][:5])
FOOTER = " ".join(tiny.documents(1, 99, (60, 60)).values()) + "."


def records(name, count, seed):
    """Of which every step takes some. One seed gives the same texts under any name."""
    rng, found = random.Random(f"{name}{seed}"), []
    for number, text in enumerate(curated.with_copies(count, seed).values()):
        text += rng.choice([f".\n{FOOTER}", f".\n{FOOTER}", f". Here it is: {LEAK}", *["."] * 9])
        found.append({"id": f"{name}-{seed}-{number}", "text": text, "score": rng.randint(0, 9)})
    return found


def write_records(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def write_source(folder, name, seeds, count=6):
    for seed in seeds:
        write_records(folder / name / f"{seed}.jsonl", records(name, count, seed))


def write_file(folder, sources, steps, **more):
    """Sources are folders of their names, unless a dictionary says more."""
    if not isinstance(sources, dict):
        sources = {name: {"inputs": [name]} for name in sources}
    content = json.loads(json.dumps({"sources": sources, "steps": steps} | more, default=str))
    (path := folder / "pipeline.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return path


def files_in(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def kept(out):
    return [
        json.loads(one) for file in files_in(out / "corpus").values() for one in file.splitlines()
    ]


def result(out):
    tokens = {path.name: path.read_bytes() for path in out.glob("train.*")}
    return files_in(out / "corpus"), pq.read_table(out / "removed.parquet").to_pylist(), tokens
