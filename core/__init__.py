"""The algorithms, free of Prefect."""
