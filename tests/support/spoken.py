"""Small speech corpora in which every clip sounds different, and ways to read a plan."""

import json
import tarfile

import numpy as np
import soundfile

from nearfield.core.speech import PlanSampler

RATE = 8000


def clip(path, seconds=0.5, channels=1):
    """Returns its samples, a row for each channel."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(f"{path.parent.name}/{path.name}".encode()))
    soundfile.write(path, rng.uniform(-0.5, 0.5, (round(seconds * RATE), channels)), RATE)
    return soundfile.read(path, dtype="float32", always_2d=True)[0].T


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (row if isinstance(row, str) else json.dumps(row) for row in rows)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def write_tar(path, files, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as archive:
        for file in files:
            archive.add(file, file.name)
    return path


def all_cuts(folder, **options):
    """Of the plan in `folder / "plan"`, by id."""
    sampler = PlanSampler(folder / "plan", cuts=True, **options)
    return {cut.id: cut for cuts in sampler for cut in cuts}
