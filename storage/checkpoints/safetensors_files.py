"""safetensors files, a tensor at a time. The library's writer needs all of them in memory."""

import json
import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from ..errors import InputError
from .tensors import Shape, Tensors, cut_short, in_file

_DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "C64": torch.complex64,
    "BOOL": torch.bool,
    **{f"I{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}

Layout = Mapping[str, tuple[Shape, torch.dtype]]


def read_safetensors(path: Path) -> Tensors:
    try:
        with safe_open(path, "pt"):  # checks the header against the file's length
            pass
    except SafetensorError as error:
        raise cut_short(path) from error
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        if entry["dtype"] not in _DTYPES:
            raise InputError(f"{path}: {name} has the type {entry['dtype']}, which cannot be read.")
        like = torch.empty(entry["shape"], dtype=_DTYPES[entry["dtype"]], device="meta")
        tensors[name] = in_file(path, 8 + length + entry["data_offsets"][0], like)
    return tensors


def write_safetensors(path: Path, layout: Layout, tensor_of: Callable[[str], torch.Tensor]) -> None:
    names = sorted(layout, key=lambda name: -layout[name][1].itemsize)  # keeps each one aligned
    with path.open("wb") as file, ThreadPoolExecutor(1) as syncer:
        file.write(_header({name: layout[name] for name in names}))
        syncing = syncer.submit(os.fsync, file.fileno())
        for name in names:
            tensor = tensor_of(name)
            assert (tensor.shape, tensor.dtype) == layout[name], name
            file.write(tensor.detach().contiguous().view(-1).view(torch.uint8).numpy().data)
            if syncing.done():  # the disk works meanwhile, so the last sync is short
                syncing.result()
                syncing = syncer.submit(os.fsync, file.fileno())
        syncing.result()


def _header(layout: Layout) -> bytes:
    entries: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, (shape, dtype) in layout.items():
        if dtype not in _CODES:
            raise InputError(f"{name} is {dtype}, which safetensors cannot hold. Choose a dtype.")
        start, end = end, end + math.prod(shape) * dtype.itemsize
        entries[name] = {"dtype": _CODES[dtype], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text
