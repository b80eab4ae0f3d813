import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numba import njit

from nearfield.core.compute.bundles import Bundle
from nearfield.core.compute.compile_notice import NOTICE, telling_of_compiling
from nearfield.core.compute.helpers import helper
from nearfield.core.job.crew import Crew
from nearfield.core.job.local_workers import local_workers
from nearfield.core.text import sieve

TWO_KERNELS = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from nearfield.core.compute.compile_notice import telling_of_compiling
from nearfield.core.speech.shuffling import uniform, uniforms

notes = []
with telling_of_compiling(notes.append), ThreadPoolExecutor() as pool:
    pool.submit(uniform, np.uint64(1), 2).result()
    uniforms(np.uint64(1), 2)
print(json.dumps([notes, "scipy.linalg" in sys.modules]))
import scipy.linalg.cython_blas
"""


class Inner(Bundle):
    table: np.ndarray
    scale: float


class Outer(Bundle):
    inner: Inner
    count: int
    out: np.ndarray


@helper
def cell(inner, row):
    return inner.table[row, -1] * inner.scale


@njit
def fill(outer):
    for row in range(outer.count):
        outer.out[row] = cell(outer.inner, np.int32(row))


def test_compiling_is_told_once_and_loading_never(tmp_path):
    def run():
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return json.loads(
            subprocess.check_output([sys.executable, "-c", TWO_KERNELS], env=settings)
        )

    assert [run(), run()] == [[[NOTICE], False], [[], False]]


@pytest.mark.parametrize("copy", [lambda same: same, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_kernel_sees_a_bundles_members(copy):
    table = np.arange(24, dtype=np.int16).reshape(6, 4)[::2]
    fill(outer := copy(Outer(Inner(table, 0.5), 3, np.zeros(4))))
    assert outer.out.tolist() == [1.5, 5.5, 9.5, 0]
    assert cell(outer.inner, 1) == 5.5


@njit
def find_all(bits, keys, grams, found):
    return sieve.find_all(bits, keys, grams, found)


@pytest.mark.parametrize("count", [0, 1, 7, 9, 5000])
@pytest.mark.parametrize("memory", [0, 1 << 20])
def test_looking_up_many_finds_what_numpy_finds(count, memory):
    grams = np.random.default_rng(count).integers(0, 1 << 64, 10_000, np.uint64)
    keys = np.sort(grams[::2][:count] * sieve.SPREAD)
    sieve.add_all(bits := sieve.empty_sieve(count, memory), keys)
    found = np.empty((2, len(grams)), np.int64)
    numbers, places = found[:, : find_all(bits, keys, grams, found)]
    assert numbers.tolist() == list(range(0, 2 * count, 2))
    assert (keys[places] == grams[numbers] * sieve.SPREAD).all()


def compiles(part, advance):
    return njit(lambda number: number + 1)(part)


def test_a_local_worker_that_compiles_tells_the_run():
    notes = []
    with telling_of_compiling(notes.append), local_workers(["cpu"]) as workers:
        assert Crew(workers=workers).each("add", compiles, over=[1, 2]) == [2, 3]
    assert notes == [NOTICE]
