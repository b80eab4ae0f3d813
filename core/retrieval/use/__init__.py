"""Stage 6: what reads a finished result."""
