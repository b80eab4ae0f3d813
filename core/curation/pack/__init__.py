"""Token files for a trainer: tokenised, mixed, shuffled and packed."""
