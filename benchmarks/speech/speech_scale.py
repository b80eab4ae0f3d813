"""The command on ten million utterances: its peak memory (Linux), and the cost of a resume."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from support.common import data_file, nearfield, print_target, race, workspace
from support.peak_memory import imports_alone, with_peak

from nearfield.core.speech import PlanSampler

UTTERANCES, RANKS = 10_000_000, 8


def write_manifest(path: Path) -> None:
    """Common Voice's durations, drawn again with a little noise."""
    real = pq.read_table(data_file("durations/commonvoice_ps.parquet", "speech"))["duration"]
    rng = np.random.default_rng(0)
    durations = rng.choice(real.to_numpy(), UTTERANCES) * rng.uniform(0.99, 1.01, UTTERANCES)
    ids = pa.array(np.arange(UTTERANCES)).cast(pa.string())
    pq.write_table(pa.table({"id": ids, "duration": durations}), path)


def first_batch_after(plan: Path, steps: int) -> list[int]:
    sampler = PlanSampler(plan, 0, RANKS)
    history = [{"world_size": RANKS, "steps": steps}]
    sampler.load_state_dict(sampler.state_dict() | {"history": history})
    return next(iter(sampler))


def main() -> None:
    with workspace() as folder:
        manifest, plan = folder / "manifest.parquet", folder / "plan"
        write_manifest(manifest)
        nearfield("server", "start")
        flags = ["--out", plan, "--max-duration", 600, "--world-size", RANKS]
        summary, peak = with_peak("batches", manifest, *flags)
        peak -= imports_alone("nearfield.cli.speech, nearfield.flows.speech")
        print({name: summary[name] for name in ("steps", "padding", "repeated_pairs", "seconds")})
        resumes = {str(n): partial(first_batch_after, plan, n) for n in (1, summary["steps"] - 1)}
        early, late = race(resumes, 21).values()
    print_target("peak MB beyond imports, ids included", peak / 1e6, 1000, at_most=True)
    print(f"Resuming: {1000 * early:.0f} ms after step 1, {1000 * late:.0f} ms at the last step")


if __name__ == "__main__":
    main()
