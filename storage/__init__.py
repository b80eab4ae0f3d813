"""Every file format. `open_result` reads a finished job without Prefect or torch."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
