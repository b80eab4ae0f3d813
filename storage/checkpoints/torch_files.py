"""The files of `torch.save`, read with `weights_only` and a stand-in for each foreign class."""

import re
import threading
import warnings
import zipfile
from collections import OrderedDict
from dataclasses import replace
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from ..errors import InputError, first_line
from ..formats.limits import check_expansion
from ..formats.streams import opened
from .state_dicts import Found, weights_in
from .tensors import Stored, Tensors, cut_short, in_file

_MOST_TRIES = 500
_REFUSED = re.compile(r"GLOBAL (\S+) was not an allowed global")
_FILLED = re.compile(r"Can only (SETITEM|append|extend).*StandIn(\d+)")
_BLOCKED = re.compile(r"GLOBAL (\S+) whose module \S+ is blocked")
_ALLOWING = threading.Lock()  # PyTorch's list of allowed classes is the whole process's


class StandIn:
    """Takes any arguments and any state, and keeps none."""

    container: type | None = None
    is_module = False

    def __new__(cls, *arguments: object) -> Any:
        return cls.container() if cls.container else super().__new__(cls)

    def __setstate__(self, state: object) -> None:
        self.is_module = isinstance(state, dict) and "_parameters" in state


def load_inertly(path: Path, device: str) -> Any:
    """Each refusal names one class, or says that it must act as a dict or a list."""
    stand_ins: list[tuple[Any, str]] = []
    for _ in range(_MOST_TRIES):
        try:
            return _load(path, device, stand_ins)
        except UnpicklingError as error:
            if refused := _REFUSED.search(str(error)):
                name = refused[1] if "." in refused[1] else f"builtins.{refused[1]}"
                stand_ins.append((type(f"StandIn{len(stand_ins)}", (StandIn,), {}), name))
            elif filled := _FILLED.search(str(error)):
                kind = OrderedDict if filled[1] == "SETITEM" else list
                stand_ins[int(filled[2])][0].container = kind
            else:
                raise _unreadable(path, error) from error
        except NotImplementedError:
            raise
        except Exception as error:  # a damaged pickle can raise anything
            raise _unreadable(path, error) from error
    raise InputError(f"{path} names over {_MOST_TRIES} classes. Save the state dict alone.")


def _load(path: Path, device: str, stand_ins: list[tuple[Any, str]]) -> Any:
    with _ALLOWING, torch.serialization.safe_globals([*stand_ins]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with path.open("rb") as file:
            return torch.load(file, map_location=device, weights_only=True)


def _unreadable(path: Path, error: Exception) -> InputError:
    text = str(error)
    if blocked := _BLOCKED.search(text):
        return InputError(f"{path} would call {blocked[1]} if it were unpickled. Nothing was run.")
    if "TorchScript" in text:
        return InputError(f"{path} is a TorchScript program, and holds no state dict.")
    if "Unsupported operand 149" in text:
        return InputError(
            f"{path} uses pickle protocol 4 or later, which `weights_only` cannot read. "
            "Save it with `torch.save` and its default protocol."
        )
    if isinstance(error, EOFError) or re.search("EOF|unpack|index out of range", text):
        return cut_short(path)
    cause = text.partition("WeightsUnpickler error:")[2] or text
    return InputError(f"{path} cannot be read safely: {first_line(Exception(cause)).rstrip('.')}.")


def read_zipped(path: Path) -> Tensors:
    try:
        with opened(path) as raw, zipfile.ZipFile(raw) as archive:
            members = archive.infolist()
            check_expansion(path.stat().st_size, sum(member.file_size for member in members))
            orders = [archive.read(one) for one in members if one.filename.endswith("/byteorder")]
    except zipfile.BadZipFile as error:
        raise cut_short(path) from error
    if not any(member.filename.endswith("/data.pkl") for member in members):
        raise InputError(f"{path} is a zip file that `torch.save` did not write. Unpack it first.")
    if b"big" in orders or any(member.compress_type for member in members):
        return read_whole(path)
    try:
        found = weights_in(path, load_inertly(path, "meta"))
        return {
            name: replace(in_file(path, _start(tensor), tensor), aside=aside)
            for name, (tensor, aside) in found.items()
        }
    except (NotImplementedError, AttributeError):  # such as a quantised tensor
        return read_whole(path)


def read_whole(path: Path) -> Tensors:
    """For a file whose tensors cannot be found one by one. Listing them still loads nothing."""
    with torch.serialization.skip_data():
        listed = weights_in(path, load_inertly(path, "cpu"))

    @cache
    def loaded() -> dict[str, Found]:
        return weights_in(path, load_inertly(path, "cpu"))

    def stored(name: str, tensor: torch.Tensor, aside: bool) -> Stored:
        place = path, tensor.data_ptr(), tensor.shape, tensor.stride()
        return Stored(
            tuple(tensor.shape), tensor.dtype, lambda: loaded()[name].tensor.detach(), place, aside
        )

    return {name: stored(name, *found) for name, found in listed.items()}


def _start(tensor: Any) -> int:
    return tensor.untyped_storage()._checkpoint_offset + tensor.storage_offset() * tensor.itemsize
