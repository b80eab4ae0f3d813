"""Finding the documents that are copies of others."""
