"""The files of models and tokenizers."""
