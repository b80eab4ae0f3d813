"""Stage 4: the new map, from as much of the last one as still holds."""
