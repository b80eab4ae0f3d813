"""Words, signs and hashes of text, in compiled code."""
