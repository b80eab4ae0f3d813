"""Search through a Faiss index."""
