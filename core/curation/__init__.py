"""Removing copies and leaks from a corpus, and putting related documents together."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
