"""Benchmarks: what their items are, and finding those in text."""
