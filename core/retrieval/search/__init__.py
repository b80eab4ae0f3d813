"""Nearest-neighbour search on arrays. These modules know nothing of folders or settings."""
