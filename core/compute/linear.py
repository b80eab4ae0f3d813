"""Repeated products with one matrix."""

import torch
from torch.nn import functional

_MKL_PACKS = torch.backends.mkl.is_available() and hasattr(torch.ops.mkl, "_mkl_linear")


class Linear:
    """`x @ weight.T + bias`, for inputs that mostly have `rows` rows.

    MKL rearranges the weight before every product. Doing that once saves about a tenth.
    """

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, rows: int) -> None:
        self.weight = weight
        self.bias = bias
        self._rows = rows
        self._packed = None
        if _MKL_PACKS and weight.is_cpu and weight.dtype == torch.float32:
            self._packed = torch.ops.mkl._mkl_reorder_linear_weight(weight, rows)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if self._packed is None or len(x) != self._rows:
            return functional.linear(x, self.weight, self.bias)
        return torch.ops.mkl._mkl_linear(x, self._packed, self.weight, self.bias, self._rows)
