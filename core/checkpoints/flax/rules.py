"""The table of rules: how each kind of Flax layer is filled from PyTorch's tensors."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .cells import GRUCell
from .library import nnx


@dataclass(frozen=True)
class Fill:
    """One variable, from tensors that are named as in the PyTorch layer, with their shapes there.

    `convert` gets them as NumPy arrays, in that order. An objection gives a reason to refuse one.
    """

    variable: Any
    sources: Mapping[str, tuple[int, ...]]
    convert: Callable[..., np.ndarray] = lambda array: array
    objections: Mapping[str, Callable[[np.ndarray], str | None]] = field(default_factory=dict)


Rule = Callable[[Any], Iterable[Fill]]
_RULES: dict[type, Rule] = {}


def flax_rule(*layers: type) -> Callable[[Rule], Rule]:
    """Decorates a function from a layer to its fills. It serves subclasses too."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(layers, rule))
        return rule

    return register


def fills_of(layer: Any) -> Iterable[Fill]:
    return next((_RULES[kind](layer) for kind in type(layer).__mro__ if kind in _RULES), ())


def _renamed(layer: Any, **names: str) -> Iterator[Fill]:
    for own, theirs in names.items():
        variable = getattr(layer, own, None)
        if variable is not None and variable.get_value() is not None:
            yield Fill(variable, {theirs: variable.shape})


def _transposed(variable: Any, source: str) -> Fill:
    return Fill(variable, {source: variable.shape[::-1]}, np.transpose)


@flax_rule(nnx.Linear)
def _linear(layer: Any) -> Iterator[Fill]:
    yield _transposed(layer.kernel, "weight")
    yield from _renamed(layer, bias="bias")


@flax_rule(nnx.Conv, nnx.ConvTranspose)
def _convolution(layer: Any) -> Iterator[Fill]:
    *spatial, first, second = layer.kernel.shape
    if isinstance(layer, nnx.Conv) or layer.transpose_kernel:
        shape = second, first, *spatial
        yield Fill(layer.kernel, {"weight": shape}, lambda w: np.moveaxis(w, (0, 1), (-1, -2)))
    else:
        shape, axes = (first, second, *spatial), tuple(range(len(spatial)))
        yield Fill(
            layer.kernel,
            {"weight": shape},
            lambda w: np.flip(np.moveaxis(w, (0, 1), (-2, -1)), axes),
        )
    yield from _renamed(layer, bias="bias")


@flax_rule(nnx.BatchNorm, nnx.LayerNorm, nnx.GroupNorm, nnx.InstanceNorm, nnx.RMSNorm)
def _norm(layer: Any) -> Iterator[Fill]:
    return _renamed(layer, scale="weight", bias="bias", mean="running_mean", var="running_var")


@flax_rule(nnx.Embed)
def _embedding(layer: Any) -> Iterator[Fill]:
    return _renamed(layer, embedding="weight")


def _biases(size: int) -> dict[str, tuple[int, ...]]:
    return {"bias_ih": (size,), "bias_hh": (size,)}


@flax_rule(nnx.OptimizedLSTMCell)
def _fused_lstm(cell: Any) -> Iterator[Fill]:
    yield _transposed(cell.dense_i.kernel, "weight_ih")
    yield _transposed(cell.dense_h.kernel, "weight_hh")
    yield Fill(cell.dense_h.bias, _biases(4 * cell.hidden_features), np.add)


@flax_rule(nnx.LSTMCell)
def _lstm(cell: Any) -> Iterator[Fill]:
    size = cell.hidden_features
    gates = (cell.ii, cell.hi), (cell.if_, cell.hf), (cell.ig, cell.hg), (cell.io, cell.ho)
    for number, (given, held) in enumerate(gates):
        rows = slice(number * size, (number + 1) * size)
        for layer, name in ((given, "weight_ih"), (held, "weight_hh")):
            yield Fill(
                layer.kernel, {name: (4 * size, layer.in_features)}, lambda w, r=rows: w[r].T
            )
        yield Fill(held.bias, _biases(4 * size), lambda ih, hh, r=rows: (ih + hh)[r])


@flax_rule(nnx.GRUCell)
def _gru(cell: Any) -> Iterator[Fill]:
    size = cell.hidden_features

    def without_n(given: np.ndarray, held: np.ndarray) -> np.ndarray:
        return given + np.pad(held[: 2 * size], (0, size))

    def no_place(held: np.ndarray) -> str | None:
        if held[2 * size :].any() and not isinstance(cell, GRUCell):
            return (
                "nnx.GRUCell has no hidden bias for gate n; use nearfield.core.checkpoints.GRUCell"
            )

    yield _transposed(cell.dense_i.kernel, "weight_ih")
    yield _transposed(cell.dense_h.kernel, "weight_hh")
    yield Fill(cell.dense_i.bias, _biases(3 * size), without_n, {"bias_hh": no_place})
    if isinstance(cell, GRUCell):
        yield Fill(cell.hidden_bias, {"bias_hh": (3 * size,)}, lambda held: held[2 * size :])
