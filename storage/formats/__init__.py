"""Users' files: one module a format."""
