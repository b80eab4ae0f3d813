"""A map from 128-bit keys to integers, at 24 bytes an entry where a dict takes over 120."""

import numpy as np


class KeyIndex:
    """Sorted runs that merge as they grow, looked up a batch at a time."""

    def __init__(self) -> None:
        self._runs: list[tuple[np.ndarray, np.ndarray]] = []

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's value, or -1."""
        found = np.full(len(keys), -1, np.int64)
        for run_keys, run_values in self._runs:
            places = np.minimum(np.searchsorted(run_keys, keys), len(run_keys) - 1)
            present = run_keys[places] == keys
            found[present] = run_values[places[present]]
        return found

    def add(self, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Store the keys not yet known, and mark them. A key keeps its first value."""
        distinct, firsts = np.unique(keys, return_index=True)
        firsts = firsts[self.find(distinct) < 0]
        if len(firsts):
            self._push(keys[firsts], values[firsts])
        new = np.zeros(len(keys), bool)
        new[firsts] = True
        return new

    def _push(self, keys: np.ndarray, values: np.ndarray) -> None:
        while self._runs and len(self._runs[-1][0]) <= 2 * len(keys):
            older_keys, older_values = self._runs.pop()
            places = np.searchsorted(older_keys, keys)
            keys = np.insert(older_keys, places, keys)
            values = np.insert(older_values, places, values)
        self._runs.append((keys, values))
