"""Prefect tasks: thin wrappers that take paths and small settings."""
