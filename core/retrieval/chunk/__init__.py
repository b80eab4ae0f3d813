"""Stage 1: files to documents, tokens and chunks."""
