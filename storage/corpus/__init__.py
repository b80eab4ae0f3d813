"""A corpus's documents, chunks, vectors and maps, as they are stored."""
