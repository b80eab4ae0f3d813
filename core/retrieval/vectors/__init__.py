"""The stage that gives a snapshot its vectors."""
