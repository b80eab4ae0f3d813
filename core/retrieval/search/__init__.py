"""Stage 3: each chunk's nearest chunks."""
