"""Stage 2: a vector for each distinct text."""
