"""MMLU beside lm-eval's Hugging Face back end, on whole subjects, in float32 on the CPU."""

import json
import sys
from pathlib import Path
from typing import Any

import lm_eval
import numpy as np
import pyarrow.parquet as pq
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from support.common import data_file, nearfield, print_table, print_target, timed, workspace

from nearfield.core.benchmarks.items.mmlu import Benchmark, read_benchmark

MODEL = "HuggingFaceTB/SmolLM2-135M"
DATA = data_file("", "mmlu")
SUBJECTS = sys.argv[1:] or ["abstract_algebra", "global_facts", "us_foreign_policy"]
BATCH_SIZES = 1, 2, 4, 16
TUNING_QUESTIONS = 16


def peer_task(benchmark: Benchmark, subject: str, folder: Path) -> dict[str, Any]:
    """lm-eval's own MMLU task, on local files."""
    files = {split: folder / f"{subject}-{split}.json" for split in ("test", "dev")}
    for split, file in files.items():
        rows = [
            {"question": q.text, "choices": q.choices, "answer": "ABCD".index(q.label)}
            for q in getattr(benchmark, split)[subject]
        ]
        file.write_text("\n".join(map(json.dumps, rows)))
    choices = "".join(f"\n{letter}. {{{{choices[{n}]}}}}" for n, letter in enumerate("ABCD"))
    about = subject.replace("_", " ")
    return {
        "task": subject,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {split: str(file) for split, file in files.items()}},
        "test_split": "test",
        "fewshot_split": "dev",
        "fewshot_config": {"sampler": "first_n"},
        "output_type": "multiple_choice",
        "description": (
            f"The following are multiple choice questions (with answers) about {about}.\n\n"
        ),
        "doc_to_text": "{{question.strip()}}" + choices + "\nAnswer:",
        "doc_to_choice": list("ABCD"),
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}],
    }


def peer_logprobs(model: HFLM, task: dict[str, Any], limit: int | None = None) -> np.ndarray:
    manager = TaskManager(include_defaults=False)
    options = {"num_fewshot": 5, "limit": limit, "bootstrap_iters": 0, "task_manager": manager}
    samples = lm_eval.simple_evaluate(model, tasks=[dict(task)], **options)["samples"][task["task"]]
    samples.sort(key=lambda sample: sample["doc_id"])
    return np.array([[value for value, _ in sample["filtered_resps"]] for sample in samples])


def best_peer(task: dict[str, Any]) -> HFLM:
    model = HFLM(MODEL, device="cpu", dtype="float32")
    peer_logprobs(model, task, 2)
    seconds = {}
    for size in BATCH_SIZES:
        model.batch_size_per_gpu = size
        seconds[size], _ = timed(lambda: peer_logprobs(model, task, TUNING_QUESTIONS))
    print_table(["lm-eval batch", "Seconds"], ((n, f"{time:.1f}") for n, time in seconds.items()))
    model.batch_size_per_gpu = min(seconds, key=seconds.__getitem__)
    return model


def main() -> None:
    benchmark, rows, differences, agreements = read_benchmark(DATA), [], [], []
    with workspace() as folder:
        tasks = [peer_task(benchmark, subject, folder) for subject in SUBJECTS]
        peer = best_peer(tasks[0])
        nearfield("server", "start")
        flags = "--model", MODEL, "--data", DATA, "--protocol", "lm-eval", "--devices", "cpu"
        asked = "--subjects", ",".join(SUBJECTS), "--out", folder / "run"
        whole, summary = timed(lambda: nearfield("mmlu", *flags, *asked))
        table = pq.read_table(folder / "run" / "predictions.parquet").to_pylist()
        for task in tasks:
            seconds, theirs = timed(lambda task=task: peer_logprobs(peer, task))
            ours = np.array([row["logprobs"] for row in table if row["subject"] == task["task"]])
            differences.append(np.abs(ours - theirs).max())
            agreements += list(ours.argmax(axis=1) == theirs.argmax(axis=1))
            rows.append((f"lm-eval, {task['task']}", seconds))
    peer_seconds, answering = sum(seconds for _, seconds in rows), summary["seconds"]["answer"]
    rows += [
        ("Nearfield, loading the model and answering", answering),
        ("Its whole command", whole),
    ]
    print_table(["", "Seconds"], ((name, f"{seconds:.1f}") for name, seconds in rows))
    print_target("share of the same predictions", float(np.mean(agreements)), 1)
    print_target("largest difference in log-likelihood", max(differences), 1e-3, at_most=True)
    print_target("speed-up", peer_seconds / answering, 4)


if __name__ == "__main__":
    main()
