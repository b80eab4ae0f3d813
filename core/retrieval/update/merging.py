"""Combining top-Ks that were found apart."""

import numpy as np

from ..search.join import TopK


def renumbered(top: TopK, new_ids: np.ndarray) -> TopK:
    """A target whose new id is -1 leaves an empty slot, which may be in mid-row."""

    def translate(ids: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ids = np.where(ids >= 0, new_ids[ids], -1)
        return ids, np.where(ids >= 0, scores, np.float32(-np.inf))

    return TopK(*translate(top.ids, top.scores), *translate(top.copies, top.copy_scores))


def merged(one: TopK, other: TopK) -> TopK:
    """The two must have no target in common."""

    def best(place: int, count: int) -> list[np.ndarray]:
        ids, scores = (np.column_stack([one[n], other[n]]) for n in (place, place + 1))
        order = np.lexsort((ids, -scores), axis=1)[:, :count]
        return [np.take_along_axis(array, order, axis=1) for array in (ids, scores)]

    return TopK(*best(0, one.ids.shape[1]), *(column[:, 0] for column in best(2, 1)))
