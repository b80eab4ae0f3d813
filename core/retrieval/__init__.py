"""Chunking, embedding and nearest-neighbour search."""

from importlib import import_module

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)

# The function `embed` shares its name with a stage, whose first import would take that name.
import_module(".embed", __name__)
del globals()["embed"]
