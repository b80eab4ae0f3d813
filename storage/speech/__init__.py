"""Speech manifests, and the folder of a batch plan."""
