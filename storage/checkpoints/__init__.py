"""Reading checkpoints a tensor at a time, and writing model folders."""
