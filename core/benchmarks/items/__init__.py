"""Reading any benchmark: where its items stand, and what their parts are."""
