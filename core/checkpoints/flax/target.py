"""A Flax NNX module as the target of an import."""

import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ....storage.checkpoints.model_folder import WEIGHTS
from ....storage.checkpoints.reading import open_checkpoint
from ....storage.checkpoints.safetensors_files import write_safetensors
from ....storage.errors import InputError
from ..slots import Filled, Slot
from ..torch_target import cast
from .library import jax, nnx
from .rules import Fill, fills_of

_IN_RNN = re.compile(
    r"(?P<stack>(.*?\.)??)((?P<n>\d+)\.)?((?P<way>forward|backward)_rnn\.)?(cell\.)?"
)


class FlaxTarget:
    network, is_embedder = None, False

    def __init__(self, module: Any, flatten: Sequence[str]) -> None:
        self._module = module
        self._fills: dict[int, tuple[Fill, list[str]]] = {}  # by variable, with their slots
        self._slots: dict[str, Slot] = {}
        self._layers = dict(nnx.iter_modules(module))
        named = {_dotted(path): layer for path, layer in self._layers.items()}
        channels = {name: int(count) for name, count in (pair.split("=") for pair in flatten)}
        for name, count in channels.items():
            self._add(_path_of(name, self._layers), _after_flatten(name, named.get(name), count))
        for path in sorted(self._layers, key=len):  # a cell's rule comes before its Linears'
            for fill in fills_of(self._layers[path]):
                self._add(path, fill)
        for path, variable in _variables(module).items():
            self._add(path[:-1], Fill(variable, {str(path[-1]): variable.shape}))
        self.slots = list(self._slots.values())
        self.notes = list(_traps_in(named))
        _require_flattens(named, channels)

    def _add(self, path: tuple[Any, ...], fill: Fill) -> None:
        if id(fill.variable) in self._fills:
            return
        names = [self._names(path, leaf) for leaf in fill.sources]
        together = [name for name, *_ in names]
        self._fills[id(fill.variable)] = fill, together
        floating = jax.numpy.issubdtype(fill.variable.dtype, jax.numpy.floating)
        for (name, *aliases), (leaf, shape) in zip(names, fill.sources.items(), strict=True):
            check = fill.objections.get(leaf)
            slot = Slot(
                name,
                tuple(shape),
                torch.float32 if floating else torch.int64,
                aliases=tuple(aliases),
                objection=check and (lambda tensor, check=check: check(_as_array(tensor))),
                needs=tuple(together),
            )
            self._slots.setdefault(name, slot)

    def _names(self, path: tuple[Any, ...], leaf: str) -> list[str]:
        """What PyTorch may call a tensor. Its Sequential has no `layers`, and its RNN no cell."""
        own = "".join(f"{part}." for part in path)
        plain = "".join(
            f"{part}."
            for depth, part in enumerate(path)
            if not isinstance(self._layers.get(path[:depth]), nnx.Sequential)
        )
        names = [plain + leaf, own + leaf]
        if isinstance(self._layers.get(path), nnx.RNNCellBase) and (at := _IN_RNN.fullmatch(plain)):
            way = "_reverse" if at["way"] == "backward" else ""
            number = f"{at['n']}." if at["n"] else ""
            names.append(f"{at['stack']}{number}{leaf}_l0{way}")
            names.append(f"{at['stack']}{leaf}_l{at['n'] or 0}{way}")
            names += [] if way else [f"{at['stack']}{number}{leaf}"]
        return list(dict.fromkeys(names))

    def load(self, filled: Filled) -> None:
        for variable, values in self._converted(filled):
            variable.set_value(jax.numpy.asarray(values, variable.dtype))

    def _converted(self, filled: Filled) -> Iterator[tuple[Any, np.ndarray]]:
        """A variable that cannot be filled keeps what its constructor gave it."""
        for fill, names in self._fills.values():
            if all(name in filled for name in names):
                values = np.array(fill.convert(*(_as_array(filled[n].read()) for n in names)))
                if values.shape != fill.variable.shape:
                    shapes = f"{values.shape}, not {fill.variable.shape}"
                    raise InputError(f"The rule for {names[0]} gives the shape {shapes}.")
                yield fill.variable, values

    def write(self, filled: Filled, folder: Path, dtype: torch.dtype | None) -> None:
        self.load(filled)
        variables = _variables(self._module).items()
        tensors = {_dotted(path): torch.from_dlpack(one[...]).cpu() for path, one in variables}
        layout = {
            name: (tuple(one.shape), dtype if dtype and one.is_floating_point() else one.dtype)
            for name, one in tensors.items()
        }
        write_safetensors(folder / WEIGHTS, layout, lambda n: cast(n, tensors[n], layout[n][1]))


def restore_flax(folder: str | os.PathLike[str], module: Any) -> None:
    """Fill a Flax module from the folder that an import into such a module wrote."""
    variables = {_dotted(path): variable for path, variable in _variables(module).items()}
    with open_checkpoint(folder) as stored:
        ours, theirs = ({(n, one.shape) for n, one in side.items()} for side in (variables, stored))
        if differing := sorted(ours ^ theirs):
            raise InputError(f"{folder} is of another module: they differ in {differing[0][0]}.")
        for name, variable in variables.items():
            variable.set_value(jax.numpy.array(_as_array(stored[name].read()), variable.dtype))


def _after_flatten(name: str, layer: Any, channels: int) -> Fill:
    """PyTorch flattens channels first, and Flax channels last."""
    if not isinstance(layer, nnx.Linear) or layer.in_features % channels:
        raise InputError(f"--flatten {name}: no such Linear has a multiple of {channels} inputs.")
    inputs, outputs = layer.kernel.shape

    def reordered(weight: np.ndarray) -> np.ndarray:
        return weight.reshape(outputs, channels, -1).transpose(2, 1, 0).reshape(inputs, outputs)

    return Fill(layer.kernel, {"weight": (outputs, inputs)}, reordered)


def _variables(module: Any) -> dict[tuple[Any, ...], Any]:
    kept = nnx.Param | nnx.BatchStat
    nodes = ((path, node) for path, node in nnx.iter_graph(module) if isinstance(node, kept))
    return {tuple(path): node for path, node in nodes if node.get_value() is not None}


def _dotted(path: Sequence[Any]) -> str:
    return ".".join(map(str, path))


def _path_of(name: str, layers: dict[Any, Any]) -> tuple[Any, ...]:
    return next((path for path in layers if _dotted(path) == name), ())


def _as_array(tensor: torch.Tensor) -> np.ndarray:
    narrow = tensor.is_floating_point() and tensor.itemsize < 4
    return (tensor.float() if narrow else tensor).numpy()


def _traps_in(layers: Mapping[str, Any]) -> Iterator[str]:
    """Layers that load and may still differ from PyTorch's. A checkpoint cannot tell."""
    for name, layer in _of_kind(layers, nnx.Conv | nnx.ConvTranspose).items():
        if layer.padding == "SAME" and np.max(layer.strides or 1) > 1:
            yield f"{name}: strided SAME padding differs from PyTorch's. Give it as numbers."
    norms = [
        n
        for n, one in layers.items()
        if isinstance(one, nnx.LayerNorm | nnx.GroupNorm) and one.epsilon == 1e-6
    ]
    if norms:
        yield f"{', '.join(norms[:3])}: epsilon is Flax's 1e-6, and PyTorch's default is 1e-5."


def _require_flattens(layers: Mapping[str, Any], flattened: Container[str]) -> None:
    """A Linear after a flatten would load without a fault, and give wrong outputs."""
    channels = {one.out_features for one in _of_kind(layers, nnx.Conv | nnx.ConvTranspose).values()}
    linears, cells = _of_kind(layers, nnx.Linear), _of_kind(layers, nnx.RNNCellBase)
    widths = channels | {one.features for one in _of_kind(layers, nnx.Embed).values()}
    widths |= {n * getattr(one, "hidden_features", 0) for one in cells.values() for n in (1, 2)}
    for name, layer in linears.items():
        fed = widths | {other.out_features for other in linears.values() if other is not layer}
        could_be_flat = any(layer.in_features % count == 0 for count in channels - {1})
        is_settled = name in flattened or name.rpartition(".")[0] in cells
        if could_be_flat and layer.in_features not in fed and not is_settled:
            raise InputError(
                f"No layer gives the {layer.in_features:,} inputs of {name}, so it may follow a "
                f"flatten, which Flax orders differently. Pass --flatten {name}=CHANNELS, or "
                f"--flatten {name}=1 if its inputs are in PyTorch's order."
            )


def _of_kind(layers: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    return {name: layer for name, layer in layers.items() if isinstance(layer, kind)}
