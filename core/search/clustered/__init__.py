"""Search through lists of near vectors."""
