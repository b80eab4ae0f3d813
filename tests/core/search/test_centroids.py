"""Training the lists, and finding a vector's nearest among them."""

import numpy as np
import oracle
import pytest
import tiny
from backends import every_backend

from nearfield.core.search.centroids import Centroids

POINTS = oracle.unit(tiny.topical_vectors(8000)[0]).astype(np.float16)


@every_backend
@pytest.mark.parametrize("count", [1, 2, 19, 50])
def test_the_nearest_lists_are_the_nearest(backend, count):
    vectors = oracle.unit(np.random.default_rng(0).normal(size=(300, 24))).astype(np.float16)
    vectors[-1] = 0
    centroids = np.repeat(vectors[:25], 2, axis=0).astype(np.float32)  # with ties
    found = backend().nearest_lists(vectors, Centroids.in_one_cell(centroids), count)
    scores = oracle.unit(vectors) @ centroids.T
    assert all(len(set(row)) == count for row in found.tolist())
    np.testing.assert_allclose(
        oracle.scores_of(scores, found), oracle.best(scores, count), atol=0.02
    )


@every_backend
@pytest.mark.parametrize("count", [1, 7, 40])
def test_they_are_sought_in_the_nearest_cells(backend, count):
    centroids, vectors = Centroids(POINTS[: 30 * 32], POINTS[-30:]), POINTS[2000:3000]
    nearness, breadth = (
        oracle.unit(vectors) @ oracle.unit(centroids.cells).T,
        centroids.breadth(count),
    )
    ranked = -np.sort(-nearness)
    clear = ranked[:, breadth - 1] - ranked[:, breadth] > 0.015  # or rounding decides
    is_near = np.repeat(nearness >= ranked[:, [breadth - 1]], 32, axis=1)
    scores = np.where(is_near, oracle.unit(vectors) @ oracle.unit(centroids.lists).T, -np.inf)[
        clear
    ]
    found = backend().nearest_lists(vectors, centroids, count)[clear]
    assert len(found) > 200
    np.testing.assert_allclose(
        oracle.scores_of(scores, found), oracle.best(scores, count), atol=0.02
    )


@every_backend
@pytest.mark.parametrize("count", [60, 640])
def test_k_means_is_repeatable_and_near_faiss(backend, count):
    faiss = pytest.importorskip("faiss")
    centroids = backend().train_centroids(POINTS, count, 0).lists
    np.testing.assert_array_equal(centroids, backend().train_centroids(POINTS, count, 0).lists)
    peer = faiss.Kmeans(32, count, niter=3, spherical=True, min_points_per_centroid=1)
    peer.train(points := POINTS.astype(np.float32))
    ours, theirs = ((points @ found.T).max(axis=1).mean() for found in (centroids, peer.centroids))
    assert len(centroids) == count and ours > 0.97 * theirs
