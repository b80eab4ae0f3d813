"""Finding documents whose word 5-grams another document contains."""
