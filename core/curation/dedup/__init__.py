"""The step that removes copies."""
