"""Flax NNX modules as the targets of an import."""
