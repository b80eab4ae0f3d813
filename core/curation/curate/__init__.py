"""A pipeline of several sources and steps, from a file."""
