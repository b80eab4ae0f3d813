"""Rows found apart, and lists cut into regions."""

import numpy as np
import oracle
import pytest
import tiny

from nearfield.core.retrieval.maps.clustered.regions import cut_into_regions
from nearfield.core.search.cpu.folding import carried, fold_into
from nearfield.core.search.join import TopK

CEILING = 0.8
# Few values, so that ties are common.
SCORES = (np.random.default_rng(0).integers(-3, 10, (200, 30)) / 10).astype(np.float32)


def top_of(scores, k):
    def best(values, count):
        ids = np.argsort(-values, axis=1, kind="stable")[:, :count]
        found = np.take_along_axis(values, ids, axis=1)
        return np.where(np.isfinite(found), ids, -1), found

    is_copy = scores > np.float32(CEILING)
    copies = (column[:, 0].copy() for column in best(np.where(is_copy, scores, -np.inf), 1))
    return TopK(*best(np.where(is_copy, -np.inf, scores), k), *copies)


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("k", [1, 5, 28])
def test_overlapping_parts_fold_into_the_whole(k):
    rng, top, seen = np.random.default_rng(1), TopK.empty(200, k), np.zeros(SCORES.shape, bool)
    for _ in range(4):
        rows, met = np.flatnonzero(rng.random(200) < 0.7), rng.random(SCORES.shape) < 0.3
        fold_into(top, rows, top_of(np.where(met, SCORES, -np.inf)[rows], k))
        seen[rows] |= met[rows]
    assert_same(top, top_of(np.where(seen, SCORES, -np.inf), k))


def test_a_pair_scored_a_rounding_apart_counts_once():
    top = top_of(SCORES, 5)
    fold_into(top, np.arange(200), top._replace(ids=top.ids.copy(), scores=top.scores + 1e-6))
    np.testing.assert_array_equal(top.ids, top_of(SCORES, 5).ids)


def test_old_rows_are_carried_over_under_new_ids():
    rng, old = np.random.default_rng(2), top_of(SCORES, 5)
    new_ids, old_rows = np.maximum(rng.permutation(30) - 3, -1), rng.permutation(201) - 1
    top, lost = carried(old, old_rows, new_ids)
    scores, gone = np.full((201, 27), -np.inf, np.float32), old_rows < 0
    for row in np.flatnonzero(~gone):
        held = old.candidates()[old_rows[row]]
        held = held[held >= 0]
        gone[row], held = (new_ids[held] < 0).any(), held[new_ids[held] >= 0]
        scores[row, new_ids[held]] = SCORES[old_rows[row], held]
    assert_same((*top, lost), (*top_of(scores, 5), gone))


@pytest.mark.parametrize("count", [2, 7])
def test_regions_are_even_and_keep_probes_together(count):
    vectors = oracle.unit(tiny.topical_vectors(8000)[0]).astype(np.float32)
    probed = np.argsort(-vectors @ vectors[:300].T)[:, :4]
    regions = cut_into_regions(vectors[:300], probed, count)
    assert np.bincount(regions[probed[:, 0]]) == pytest.approx(8000 / count, rel=0.15)

    def crossings(regions):
        return (np.diff(np.sort(regions[probed])) > 0).sum()

    assert crossings(regions) < 0.4 * crossings(np.random.default_rng(0).permutation(regions))
