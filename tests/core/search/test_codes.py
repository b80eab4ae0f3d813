"""The byte codes that screen pairs in clustered search."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import oracle
import pytest

from nearfield.core.search.cpu.byte_lanes import ROWS
from nearfield.core.search.cpu.codes import ROUNDING, SLACK, Coded, centre_of, pack, rough_rows

SHAPES = {
    "normal": lambda values: values,
    "signs": np.sign,
    "sparse": lambda values: values * (np.abs(values) >= np.abs(values).max(1, keepdims=True) / 2),
    "alike": lambda values: 1 + 0.1 * values,
    "an outlier": lambda values: values + 30 * (np.arange(values.shape[1]) == 0),
}


def rough_cosines(vectors, centre, as_bounds):
    coded = Coded.of(vectors, centre)
    panels, rows = pack(coded, 0, len(vectors), as_bounds), np.arange(len(vectors))
    scores = np.empty((len(vectors), len(panels.steps)), np.float32)
    for first in range(0, len(rows), ROWS):
        block = rows[first : first + ROWS]
        rough_rows(coded, block, panels, 0, scores, block, np.empty((2, ROWS), np.int64))
    assert (scores[:, len(vectors) :] == -np.inf).all()
    return scores[:, : len(vectors)], coded.steps


@pytest.mark.parametrize("dimensions", [1, 3, 30, 384, 4999])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_bound_is_above_the_cosine_and_not_far(shape, dimensions):
    values = SHAPES[shape](np.random.default_rng(0).normal(size=(37, dimensions)))
    vectors = oracle.unit(values * np.resize([1, 1, -1], (37, 1))).astype(np.float16)
    vectors[5] = 0
    true = oracle.unit(vectors) @ oracle.unit(vectors).T
    for centre in (centre_of(vectors), centre_of(vectors[:1]), centre_of(vectors[:0])):
        bounds, steps = rough_cosines(vectors, centre, True)
        assert (bounds >= true).all() and steps.max() < 1 / 40
        most = 2 * SLACK + dimensions / 4  # alike vectors round alike
        assert (bounds - true <= most * steps[:, None] * steps + 2 * ROUNDING).all()


def test_a_shared_mean_makes_the_codes_finer():
    vectors = oracle.unit(2 + np.random.default_rng(0).normal(size=(40, 384))).astype(np.float16)
    true = oracle.unit(vectors) @ oracle.unit(vectors).T
    centred, plain = (
        np.abs(rough_cosines(vectors, centre_of(some), False)[0] - true).mean()
        for some in (vectors, vectors[:0])
    )
    assert centred < plain / 2


def test_a_cpu_without_the_instructions_gets_the_same_scores(tmp_path):
    vectors = oracle.unit(np.random.default_rng(0).normal(size=(21, 50))).astype(np.float16)
    np.save(tmp_path / "vectors.npy", vectors)
    program = (
        "from test_codes import *; v = np.load('vectors.npy');"
        "np.save('scores.npy', rough_cosines(v, centre_of(v), True)[0])"
    )
    paths = os.pathsep.join(str(Path(file).parent) for file in (__file__, oracle.__file__))
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "PYTHONPATH": paths}
    subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=generic, check=True, timeout=120
    )
    expected = rough_cosines(vectors, centre_of(vectors), True)[0]
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), expected, atol=1e-6)
