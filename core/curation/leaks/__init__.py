"""Finding benchmarks' questions in a corpus, and taking them out."""
