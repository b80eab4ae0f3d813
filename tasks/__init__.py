"""A flow's crew: a Prefect task for each step, in this process or on workers."""
