import numpy as np
import pytest

from nearfield.core.compute import key_join
from nearfield.storage.hashing import text_keys

pytestmark = pytest.mark.parametrize("memory", [1 << 30, 20_000])
OLD, NEW = (np.random.default_rng(0).zipf(1.2, (2, 3000)) % 5000).tolist()


@pytest.fixture
def joined(tmp_path, monkeypatch, memory):
    monkeypatch.setattr(key_join, "_BLOCK_KEYS", 700)

    def run(join, old, *more):
        keys = (text_keys(map(str, side)) for side in (old, NEW))
        return np.concatenate(list(join(tmp_path, *keys, memory, *more))).tolist()

    return run


@pytest.mark.parametrize("old", [OLD, []])
def test_first_places(joined, old):
    assert joined(key_join.first_places, old) == [old.index(n) if n in old else -1 for n in NEW]
    both = old + NEW
    expected = [both.index(n) if n in both[:place] else -1 for place, n in enumerate(both)]
    assert joined(key_join.first_places, old, True) == expected[len(old) :]


def test_repeats_pair_off_in_order(joined):
    waiting = {}
    for place, key in enumerate(OLD):
        waiting.setdefault(key, []).append(place)
    expected = [waiting[key].pop(0) if waiting.get(key) else -1 for key in NEW]
    assert joined(key_join.paired_places, OLD) == expected
