"""Maps of nearest neighbours, from a corpus or from vectors."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
