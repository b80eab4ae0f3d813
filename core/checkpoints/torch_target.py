"""A PyTorch module as the target of an import."""

from collections.abc import Callable, Container, Sequence
from pathlib import Path

import torch

from ...storage.checkpoints.model_folder import WEIGHTS
from ...storage.checkpoints.safetensors_files import write_safetensors
from ...storage.checkpoints.tensors import dtype_name
from ...storage.errors import InputError
from .fresh import fresh_tensor
from .names import is_counter, unwrapped
from .slots import Filled, Slot


class TorchTarget:
    notes, is_embedder = (), False

    def __init__(self, module: torch.nn.Module, seed: int, untied: Container[str] = ()) -> None:
        self.network, self._seed = module, seed
        state = module.state_dict(keep_vars=True)
        self._tensors = {n: t for n, t in state.items() if isinstance(t, torch.Tensor)}
        self._own_names = {unwrapped(name): name for name in self._tensors}
        same: dict[object, list[str]] = {}
        for name, tensor in self._tensors.items():
            same.setdefault(name if name in untied else id(tensor), []).append(name)
        self.slots = [self._slot(names) for names in same.values()]

    def _slot(self, names: list[str]) -> Slot:
        tensor = self._tensors[names[0]]
        if isinstance(tensor, torch.nn.UninitializedParameter):
            raise InputError(f"{names[0]} has no shape yet. Run the model once first.")
        # transformers looks for a tied tensor under the name that the others follow.
        followers = getattr(self.network, "all_tied_weights_keys", None) or ()
        first, *tied = map(unwrapped, sorted(names, key=lambda name: name in followers))
        return Slot(first, tuple(tensor.shape), tensor.dtype, tuple(tied))

    def fresh(self, name: str) -> torch.Tensor:
        return fresh_tensor(self.network, self._own_names[name], self._seed)

    @torch.no_grad()
    def load(self, filled: Filled) -> None:
        if any(tensor.is_meta for tensor in self._tensors.values()):
            raise InputError("The module is on the meta device. Call `to_empty` on it first.")
        for name in (slot.name for slot in self.slots if not is_counter(slot.name)):
            values = filled[name].read() if name in filled else self.fresh(name)
            self._tensors[self._own_names[name]].copy_(values)

    def write(self, filled: Filled, folder: Path, dtype: torch.dtype | None) -> None:
        write_slots(folder / WEIGHTS, self.slots, filled, dtype, self.fresh)


def write_slots(
    path: Path,
    slots: Sequence[Slot],
    filled: Filled,
    dtype: torch.dtype | None,
    fresh: Callable[[str], torch.Tensor],
    strip: str = "",
) -> None:
    """`strip` is a prefix of the slots that this file's names lack."""
    usual = usual_dtype(filled, dtype)

    def dtype_of(slot: Slot) -> torch.dtype:
        if not slot.dtype.is_floating_point:
            return slot.dtype
        return filled[slot.name].dtype if slot.name in filled and not dtype else usual

    def tensor_of(short: str) -> torch.Tensor:
        name = strip + short
        return cast(name, filled[name].read() if name in filled else fresh(name), layout[short][1])

    layout = {slot.name.removeprefix(strip): (slot.shape, dtype_of(slot)) for slot in slots}
    path.parent.mkdir(parents=True, exist_ok=True)
    write_safetensors(path, layout, tensor_of)


def usual_dtype(filled: Filled, asked: torch.dtype | None) -> torch.dtype:
    floating = [stored for stored in filled.values() if stored.dtype.is_floating_point]
    return asked or (max(floating, key=lambda s: s.size).dtype if floating else torch.float32)


def cast(name: str, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    result = tensor.to(dtype)
    narrowed = result is not tensor and dtype == torch.float16
    if narrowed and result.isinf().sum() > tensor.isinf().sum():
        raise InputError(f"{name} has values too large for {dtype_name(dtype)}. Use bfloat16.")
    return result
