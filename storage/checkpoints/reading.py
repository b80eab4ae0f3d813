"""Telling what kind of checkpoint a path is, by its content."""

import os
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from ..errors import InputError
from ..formats.streams import TAR_FAULTS, files_in, opened
from ..inputs.remote import local_path
from .distributed_files import METADATA, read_distributed
from .safetensors_files import read_safetensors
from .shard_index import shard_homes
from .tensors import Tensors, cut_short
from .torch_files import read_whole, read_zipped

# In order of preference.
_IN_FOLDER = ["model.safetensors", "*.safetensors.index.json", "pytorch_model.bin", "*.index.json"]
_IN_FOLDER += ["adapter_model.safetensors", "adapter_model.bin"]
_IN_FOLDER += ["*.safetensors", "*.ckpt", "*.nemo", "*.pt", "*.pth", "*.bin"]
_NEMO_WEIGHTS = "model_weights.ckpt"


@contextmanager
def open_checkpoint(path: str | os.PathLike[str]) -> Iterator[Tensors]:
    """The tensors can be read until the block ends."""
    file = local_path(path)
    file = _main_file(file) if file.is_dir() else file
    start = _start_of(file)
    if file.name == METADATA or file.suffix == ".distcp":
        yield read_distributed(file.with_name(METADATA))
    elif start.startswith(b"\x1f\x8b") or start[257:262] == b"ustar":
        with TemporaryDirectory(prefix="nearfield-") as scratch:
            yield _read_file(_unpacked(file, Path(scratch, file.name)))
    elif file.suffix.lower() == ".json" or (start.lstrip()[:1] == b"{" and start[8:9] != b"{"):
        yield _read_shards(file)
    else:
        yield _read_file(file)


def _main_file(folder: Path) -> Path:
    for pattern in _IN_FOLDER:
        found = sorted(file for file in folder.glob(pattern) if not file.name.startswith("."))
        if len(found) > 1:
            raise InputError(f"{folder} holds {found[0].name} and {found[1].name}. Name one file.")
        if (
            found
            and (adapters := sorted({*folder.glob("adapter_model.*")} - {*found}))
            and "adapter" not in pattern
        ):
            raise InputError(
                f"{folder} holds {found[0].name} and the adapter {adapters[0].name}. Name one "
                "file: an adapter is merged into the model that it is imported into."
            )
        if found:
            return found[0]
    if (folder / METADATA).is_file():
        return folder / METADATA
    if any(folder.glob("*.distcp")):
        raise InputError(f"{folder} lacks the hidden file {METADATA}. Copy the whole folder.")
    raise InputError(f"{folder} holds no checkpoint.")


def _start_of(file: Path) -> bytes:
    if not file.exists():
        raise InputError(f"{file} does not exist.")
    with opened(file) as raw:
        start = raw.read(512)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{file} is a Git LFS pointer, not the weights. Run `git lfs pull`.")
    if not start:
        raise InputError(f"{file} is empty. Copy or download it again.")
    return start


def _read_file(file: Path) -> Tensors:
    start = _start_of(file)
    if start.startswith(b"PK\x03\x04"):
        return read_zipped(file)
    if start[8:9] == b"{":
        tensors = read_safetensors(file)
        if not tensors:
            raise InputError(f"{file} holds no state dict: it has no tensors.")
        return tensors
    if start.startswith(b"\x80"):
        if b"\x6c\xfc\x9c\x46\xf9\x20" not in start[:32]:  # the number that torch.save begins with
            raise InputError(f"{file} holds no state dict: `torch.save` did not write this pickle.")
        return read_whole(file)
    raise InputError(
        f"{file} is not a checkpoint of `torch.save`, a safetensors file, an index of shards or "
        f"a .nemo archive. It begins {start[:24]!r}."
    )


def _read_shards(index: Path) -> Tensors:
    homes = shard_homes(index)
    shards = {name: _read_file(index.parent / name) for name in sorted(set(homes.values()))}
    tensors = {name: stored for shard in shards.values() for name, stored in shard.items()}
    for name, home in homes.items():
        if name not in shards[home]:
            raise InputError(f"{index} says that {home} holds {name}, and it does not.")
        tensors[name] = shards[home][name]
    return tensors


def _unpacked(file: Path, to: Path) -> Path:
    """Only the weights, and under a name of ours: a member's own could lead anywhere."""
    try:
        with opened(file) as raw, tarfile.open(fileobj=raw) as archive:
            members = files_in(archive, file.stat().st_size)
            found = [one for one in members if PurePosixPath(one.name).name == _NEMO_WEIGHTS]
            if len(found) > 1:
                raise InputError(f"{file} is split over {len(found)} ranks. Merge them with NeMo.")
            if not found or not (weights := archive.extractfile(found[0])):
                raise InputError(f"{file} holds no state dict: it has no file {_NEMO_WEIGHTS}.")
            with to.open("wb") as copy:
                shutil.copyfileobj(weights, copy, 1 << 20)
    except TAR_FAULTS as error:
        raise cut_short(file) from error
    return to
