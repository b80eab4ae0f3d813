"""A corpus of text: one read, views of it, and one write."""
