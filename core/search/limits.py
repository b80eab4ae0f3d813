"""The sizes that searches keep to."""

from ..embed.settings import DEFAULT_MODEL as DEFAULT_MODEL

MAX_K = 4096

# Under a minute on two cores, and about two on a GPU: only within a piece do products serve twice.
PIECE_OPERATIONS = {"cpu": 5e12, "cuda": 8e16}

RESULT_SLOTS = 1 << 20  # fetched from a table at a time
