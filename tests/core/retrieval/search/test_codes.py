"""The byte codes that screen pairs in clustered search."""

import os
import subprocess
import sys

import numpy as np
import oracle
import pytest

from nearfield.core.retrieval.search.cpu.codes import Coded, pack, rough_cosines
from nearfield.core.retrieval.search.lists import nearest_lists

SHAPES = {
    "normal": lambda values: values,
    "signs": np.sign,
    "sparse": lambda values: values * (np.abs(values) >= np.abs(values).max(1, keepdims=True) / 2),
    "alike": lambda values: 1 + 0.1 * values,
    "an outlier": lambda values: values + 30 * (np.arange(values.shape[1]) == 0),
}


@pytest.mark.parametrize("dimensions", [1, 3, 30, 384, 4999])
@pytest.mark.parametrize("shape", SHAPES)
def test_rough_cosines_stay_within_the_slack(shape, dimensions):
    values = SHAPES[shape](np.random.default_rng(0).normal(size=(37, dimensions)))
    vectors = oracle.unit(values * np.resize([1, 1, -1], (37, 1))).astype(np.float16)
    coded = Coded.of(vectors)
    rough = rough_cosines(vectors, pack(coded))[:, : len(vectors)]
    true = oracle.unit(vectors) @ oracle.unit(vectors).T
    error = np.abs(rough - true)
    np.fill_diagonal(error, (true - rough).diagonal())  # a copy may score too high, at no cost
    assert (error <= 1.25 * (coded.steps[:, None] + coded.steps)).all()
    assert coded.steps.max() < 1 / 80


@pytest.mark.parametrize("count", [1, 2, 19, 50])
def test_the_nearest_lists_are_the_nearest(count):
    vectors = oracle.unit(np.random.default_rng(0).normal(size=(300, 24))).astype(np.float16)
    vectors[-1] = 0
    centroids = np.repeat(vectors[:25], 2, axis=0).astype(np.float32)  # with ties
    found = nearest_lists(vectors[:300], centroids, count)
    scores = oracle.unit(vectors) @ centroids.T
    taken, best = oracle.scores_of(scores, found), oracle.best(scores, count)
    assert all(len(set(row)) == count for row in found.tolist())
    np.testing.assert_allclose(taken[:, 0], best[:, 0], atol=0.02)
    np.testing.assert_allclose(-np.sort(-taken), best, atol=0.02)


def test_a_cpu_without_the_instructions_gets_the_same_scores(tmp_path):
    vectors = oracle.unit(np.random.default_rng(0).normal(size=(21, 50))).astype(np.float16)
    np.save(tmp_path / "vectors.npy", vectors)
    program = (
        "import numpy as np; from nearfield.core.retrieval.search.cpu.codes import *;"
        "v = np.load('vectors.npy');"
        "np.save('scores.npy', rough_cosines(v, pack(Coded.of(v))))"
    )
    generic = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=generic, check=True, timeout=120
    )
    expected = rough_cosines(vectors, pack(Coded.of(vectors)))
    np.testing.assert_allclose(np.load(tmp_path / "scores.npy"), expected, atol=1e-6)
