"""Flax, or a message that names the extra."""

from ....storage.errors import InputError

try:
    import jax
    from flax import nnx
except ImportError as error:
    raise InputError("Flax targets need the extra: pip install 'nearfield[flax]'.") from error

__all__ = ["jax", "nnx"]
