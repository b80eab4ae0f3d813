"""Weights in eight bits, which mean nothing without the scales beside them."""

from dataclasses import replace
from functools import partial

import torch

from ...storage.checkpoints.tensors import Stored, Tensors
from ...storage.errors import InputError
from .torch_target import usual_dtype

# Each multiplies the weight, whatever its name says.
_OWN_SCALES = "{}_scale_inv", "{}_scale", "scale_{}"
_OF_ACTIVATIONS = {"input_scale", "scale_input", "input_scale_ub", "output_scale"}
_USUAL_BLOCK = 128


def is_fp8(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize == 1


def unscaled(tensors: Tensors) -> list[str]:
    """The fp8 weights that are left, which must be plain casts."""
    left = [name for name, one in tensors.items() if is_fp8(one.dtype)]
    layers = {name.rpartition(".")[0] for name in left}
    for name in tensors:
        layer, _, last = name.rpartition(".")
        if layer in layers and "scale" in last and last not in _OF_ACTIVATIONS:
            raise InputError(f"{name} stands beside fp8 weights, and is no scale that is known.")
    for name in (name for name in left if tensors[name].size):
        # Scaling stretches a weight to the top of its type's range, far above any trained value.
        if tensors[name].read().bfloat16().abs().max() >= torch.finfo(tensors[name].dtype).max / 2:
            raise InputError(
                f"{name} was scaled to the range of fp8, and its scale is not in the checkpoint. "
                "Save the scales too, or the weights dequantised."
            )
    return left


def with_scales_applied(tensors: Tensors) -> tuple[Tensors, list[str]]:
    """Also returns what was done, in words."""
    narrow = [name for name, one in tensors.items() if is_fp8(one.dtype)]
    scales = {name: scale for name in narrow if (scale := _scale_of(name, tensors))}
    quantised, result = {*narrow, *scales.values()}, dict(tensors)
    dtype = usual_dtype({n: one for n, one in tensors.items() if n not in quantised}, None)
    for name, scale_name in scales.items():
        weight, scale = tensors[name], result.pop(scale_name)
        layer = name.rpartition(".")[0]
        unneeded = [result.pop(f"{layer}.{last}", None) for last in sorted(_OF_ACTIVATIONS)]
        origins = sum((one.origins for one in (weight, scale, *unneeded) if one), ())
        read = partial(_scaled, weight, scale, _blocks(name, weight, scale), dtype)
        result[name] = replace(weight, dtype=dtype, read=read, origins=origins)
    return result, [f"fp8 scales, to {len(scales):,} tensors"] if scales else []


def _scale_of(name: str, tensors: Tensors) -> str | None:
    layer, dot, last = name.rpartition(".")
    spellings = [
        *(form.format(last) for form in _OWN_SCALES),
        *(["scale", "scale_inv"] * (last == "weight")),
    ]
    found = [layer + dot + one for one in spellings if layer + dot + one in tensors]
    strange = [layer + dot + one for one in (f"{last}_scale_2", f"{last}_zero_point")]
    if more := found[1:] + [one for one in strange if one in tensors]:
        raise InputError(f"{name} is quantised in a way that is not known: it has {more[0]}.")
    return found[0] if found else None


def _blocks(name: str, weight: Stored, scale: Stored) -> list[int]:
    """Along each axis, how many values share a scale: all, a row's, or a block's."""
    counts = [*scale.shape, *[1] * (len(weight.shape) - len(scale.shape))]
    blocks = [
        _USUAL_BLOCK if count == -(-size // _USUAL_BLOCK) else 0 if size % count else size // count
        for size, count in zip(weight.shape, counts, strict=False)
    ]
    if len(counts) > len(weight.shape) or not (all(blocks) and scale.dtype.is_floating_point):
        raise InputError(
            f"{scale.origins[0]}, of shape {list(scale.shape)}, cannot be the scale of {name}, of "
            f"shape {list(weight.shape)}. Save the weights dequantised."
        )
    return blocks


def _scaled(weight: Stored, scale: Stored, blocks: list[int], dtype: torch.dtype) -> torch.Tensor:
    factors = scale.read().float().reshape([*scale.shape, *[1] * (len(blocks) - len(scale.shape))])
    for axis, (size, block) in enumerate(zip(weight.shape, blocks, strict=True)):
        if factors.shape[axis] > 1:
            factors = factors.repeat_interleave(block, axis).narrow(axis, 0, size)
    return weight.read().float().mul_(factors).to(dtype)
