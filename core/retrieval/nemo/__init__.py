"""The work of NeMo's RETRO scripts, on their files, with no server."""
