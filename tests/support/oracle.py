"""The right answer by brute force in float64, and comparisons with it."""

import numpy as np

from nearfield.storage import open_result

TOLERANCE = 3e-6


def unit(vectors):
    vectors = np.asarray(vectors, np.float64)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def cosines(queries, targets, query_groups, target_groups):
    scores = unit(queries) @ unit(targets).T
    scores[np.asarray(query_groups)[:, None] == np.asarray(target_groups)] = -np.inf
    return scores


def best(scores, k):
    padded = np.pad(scores, ((0, 0), (0, k)), constant_values=-np.inf)
    return -np.sort(-padded, axis=1)[:, :k]


def scores_of(scores, ids):
    return np.where(ids >= 0, np.take_along_axis(scores, np.maximum(ids, 0), axis=1), -np.inf)


def assert_well_formed(ids, found, scores):
    """True scores, as many as exist, nearest first, ties by id, and no id twice."""
    np.testing.assert_allclose(found, scores_of(scores, ids), rtol=0, atol=TOLERANCE)
    np.testing.assert_array_equal(ids >= 0, np.isfinite(best(scores, ids.shape[1])))
    np.testing.assert_array_equal(ids >= 0, np.isfinite(found))
    for row_ids, row_scores in zip(ids.tolist(), found.tolist(), strict=True):
        pairs = [(-score, n) for n, score in zip(row_ids, row_scores, strict=True) if n >= 0]
        assert pairs == sorted(pairs)
        assert len({n for _, n in pairs}) == len(pairs)


def assert_exact(ids, found, scores):
    assert_well_formed(ids, found, scores)
    np.testing.assert_allclose(found, best(scores, ids.shape[1]), rtol=0, atol=TOLERANCE)


def recall(ids, scores):
    """Over every row. Distances that agree to a part in a million tie."""
    top = best(scores, ids.shape[1])
    hits = (ids >= 0) & (1 - scores_of(scores, ids) <= (1 - top[:, -1:]) * (1 + 1e-6) + 1e-12)
    return hits.sum() / np.isfinite(top).sum()


def all_vectors(result):
    return result.vectors(np.arange(len(result)))


def document_ids(result):
    return [result.chunk(number).document_id for number in range(len(result))]


def result_cosines(result, query_groups=None, target_groups=None):
    if query_groups is None:
        query_groups = target_groups = document_ids(result)
    return cosines(all_vectors(result), all_vectors(result.database), query_groups, target_groups)


def assert_exact_result(result, query_groups=None, target_groups=None):
    scores = result_cosines(result, query_groups, target_groups)
    assert_exact(result.neighbors, result.scores, scores)


def assert_same_map(one, other):
    np.testing.assert_array_equal(one.neighbors, other.neighbors)
    np.testing.assert_array_equal(one.scores, other.scores)


def assert_equivalent(updated, fresh):
    """The same chunks, and the same map up to ties within the float16 rounding of vectors."""
    assert len(updated) == len(fresh)
    for number in range(len(fresh)):
        assert updated.chunk(number) == fresh.chunk(number)
        assert updated.tokens(number).tolist() == fresh.tokens(number).tolist()
    np.testing.assert_allclose(all_vectors(updated), all_vectors(fresh), atol=5e-4)
    np.testing.assert_allclose(updated.scores, fresh.scores, atol=5e-4)
    theirs = np.where(
        updated.neighbors >= 0,
        scores_of(unit(all_vectors(fresh)) @ unit(all_vectors(fresh)).T, updated.neighbors),
        -np.inf,
    )
    np.testing.assert_allclose(theirs, fresh.scores, atol=5e-4)


def true_recall(folder, groups):
    result = open_result(folder)
    scores = result_cosines(result, groups, groups)
    assert_well_formed(result.neighbors, result.scores, scores)
    return recall(result.neighbors, scores)


def recall_as_given(folder, vectors, groups):
    """Vectors that float16 blurs are ranked in float64, so equal float32 scores are no ties."""
    result, scores = open_result(folder), cosines(vectors, vectors, groups, groups)
    ids, found = result.neighbors, result.scores
    np.testing.assert_allclose(found, scores_of(scores, ids), rtol=0, atol=TOLERANCE)
    assert (np.diff(found) <= 0).all() and (np.diff(np.sort(ids)) > 0).all() and (ids >= 0).all()
    return recall(ids, scores)
