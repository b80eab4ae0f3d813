"""Which fields of a file of pairs hold the queries, the passages and the labels."""
