"""Search on a GPU: products are compared with each row's K-th score, and only hits are kept."""
