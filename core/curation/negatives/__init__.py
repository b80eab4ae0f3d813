"""Mining hard negatives: passages that are near a query, and are not its answer."""
