"""What every output folder has: pieces, a record, snapshots and locks."""
