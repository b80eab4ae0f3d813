"""Encoders, and the store of their vectors."""
