"""A map by clustered search, cut into regions."""
