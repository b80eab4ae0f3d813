"""Tokenizers, words and grams."""
