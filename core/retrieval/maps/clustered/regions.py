"""Cutting the lists into regions of even size, so that a row's probes fall into few of them."""

import numpy as np
from scipy import sparse

_POWER_ROUNDS = 20
_SWAP_ROUNDS = 20


def cut_into_regions(centroids: np.ndarray, probed: np.ndarray, count: int) -> np.ndarray:
    """Each list's region. `probed` has the lists of a sample of rows, each row's own first."""
    regions = np.zeros(len(centroids), np.int64)
    sizes = np.bincount(probed[:, 0], minlength=len(centroids)) + 0.01
    ends = np.repeat(probed[:, 0], probed.shape[1] - 1), probed[:, 1:].reshape(-1)
    traffic = sparse.csr_array((np.ones(len(ends[0]), np.float32), ends), (len(centroids),) * 2)
    traffic = traffic + traffic.T

    def halve(lists: np.ndarray, first: int, count: int) -> None:
        if count == 1 or len(lists) < 2:
            regions[lists] = first
            return
        weights, share = sizes[lists], count // 2 / count
        sides = _sides(_along_widest_axis(centroids[lists], weights), weights, share)
        within = traffic[lists][:, lists]
        total = within.sum(axis=1) + 1
        for _ in range(_SWAP_ROUNDS):  # a list leans to the side that it trades rows with
            sides = _sides(within @ sides / total + 0.1 * sides, weights, share)
        halve(lists[sides < 0], first, count // 2)
        halve(lists[sides > 0], first + count // 2, count - count // 2)

    halve(np.arange(len(centroids)), 0, count)
    return np.unique(regions, return_inverse=True)[1]


def _along_widest_axis(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    points = points - np.average(points, axis=0, weights=weights)
    axis = points[0]
    for _ in range(_POWER_ROUNDS):
        axis = weights * (points @ axis) @ points
        axis /= max(np.linalg.norm(axis), 1e-30)
    return points @ axis


def _sides(leanings: np.ndarray, weights: np.ndarray, share: float) -> np.ndarray:
    """-1 for the lowest, up to that share of the weight, and 1 for the rest."""
    order = np.argsort(leanings, kind="stable")
    middles = np.cumsum(weights[order]) - weights[order] / 2
    sides = np.ones(len(order))
    sides[order[middles <= share * weights.sum()]] = -1
    return sides
