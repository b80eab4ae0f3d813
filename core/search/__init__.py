"""Nearest neighbours among vectors: methods and back ends."""
