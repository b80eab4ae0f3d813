"""The stage that searches for a snapshot's map."""
