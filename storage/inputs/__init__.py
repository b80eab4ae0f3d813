"""Users' files coming in."""
