"""The local Prefect server, and connecting to others."""
