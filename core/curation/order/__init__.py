"""Putting related documents together, as In-Context Pretraining does."""
