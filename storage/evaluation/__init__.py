"""MMLU's questions, and the folders that hold results on them."""
