"""Stage 5: check a snapshot, make it current, and report."""
