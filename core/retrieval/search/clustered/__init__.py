"""Clustered search: each row meets only the targets in its nearest lists."""
