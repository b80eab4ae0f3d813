"""The step that removes benchmarks' questions."""
