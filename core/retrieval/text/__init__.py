"""Tokens from UTF-8 bytes and back, in whole arrays and without the interpreter's lock."""
