"""How NeMo's stages split chunks into shards, and the checks that a merge needs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ....storage.errors import InputError
from ....storage.faiss_files import is_faiss_index
from ....storage.nemo.binary import MAP_MAGIC
from ....storage.nemo.side_file import SIDE_MARK, is_described
from ...compute.faiss_library import faiss_reason, load_faiss
from ...job.output_folder import require_not_input
from ...search.faiss.indexes import holds_ids, read_index
from .flags import Flags


class Shard(NamedTuple):
    path: Path
    rows: range
    facts: dict[str, Any]  # empty for a shard that NeMo wrote


def check_stage(flags: Flags) -> None:
    if flags.output.is_dir():
        raise InputError(f"--output_file {flags.output} is a folder. Name a file.")
    read = "input_file", "learned_index", "faiss_index"
    require_not_input(flags.output, "--output_file", [getattr(flags, n, None) for n in read])
    if flags.output.is_file() and flags.output.stat().st_size and not _is_replaceable(flags):
        raise InputError(
            f"--output_file would write over {flags.output}, which is no index or map that "
            "Nearfield wrote. Name another place, or remove it first."
        )
    needed = {1: ["input_file", "shard_id", "total_shards"], 2: ["shard_index_input"]}
    flags.require(*needed.get(flags.stage, ["input_file"]))
    allowed = {"shard_id": [1], "total_shards": [1, 2], "shard_index_input": [2]}
    for name, stages in allowed.items():
        if getattr(flags, name) is not None and flags.stage not in stages:
            raise InputError(f"--{name} needs --stage {stages[0]}.")
    if flags.stage == 1 and (shard := flags.shard_id) >= (shards := flags.total_shards):
        raise InputError(f"--shard_id {shard} must be from 0 to below --total_shards {shards}.")


def _is_replaceable(flags: Flags) -> bool:
    """A shard may lack its side file: a job that is killed and requeued can leave it so."""
    if flags.stage != 1:
        return is_described(flags.output)
    with flags.output.open("rb") as file:
        return file.read(len(MAP_MAGIC)) == MAP_MAGIC or is_faiss_index(flags.output)


def shard_range(flags: Flags, chunks: int) -> range:
    shard, shards = (flags.shard_id, flags.total_shards) if flags.stage == 1 else (0, 1)
    size = chunks // shards
    return range(shard * size, chunks if shard == shards - 1 else (shard + 1) * size)


def shard_files(prefix: str, *others: Path) -> list[Path]:
    """The files that start with `prefix`, but not `others`, such as the merge's own output."""
    path = Path(prefix).expanduser()
    folder, start = (path, "") if prefix.endswith("/") else (path.parent, path.name)
    left_out = {other.resolve() for other in others}
    found = [
        file
        for file in (sorted(folder.iterdir()) if folder.is_dir() else [])
        if file.name.startswith(start) and file.is_file() and file.resolve() not in left_out
        if SIDE_MARK not in file.name and not file.name.startswith(".")
    ]
    if not found:
        raise InputError(f"No shard file starts with --shard_index_input {prefix}.")
    return found


def in_order(shards: Sequence[Shard], chunks: int | None, count: int | None) -> list[Shard]:
    """Sorted, if they are of one run and cover it. `chunks` and `count` are given if known."""
    if chunks is None and count is None and not any(shard.facts for shard in shards):
        raise InputError(
            "These shards have no side files, so a missing last one would go unnoticed. "
            "Give --total_shards or --input_file."
        )
    shards = sorted(shards, key=lambda shard: (shard.rows.start, shard.rows.stop))
    described = [shard for shard in shards if shard.facts]
    for shard in described:
        first = described[0]
        if differing := [
            n for n in shard.facts["run"] if shard.facts["run"][n] != first.facts["run"].get(n)
        ]:
            raise InputError(
                f"Cannot merge: {shard.path} and {first.path} differ in their {differing[0]}."
            )
    covered = 0
    for shard in shards:
        if shard.rows.start < covered:
            raise InputError(f"Cannot merge: {shard.path} overlaps another shard. Move one away.")
        if shard.rows.start > covered:
            raise _missing(covered, shard.rows.start)
        covered = shard.rows.stop
    for expected in (chunks, *(shard.facts["run"]["chunks"] for shard in described[:1])):
        if expected is not None and covered < expected:
            raise _missing(covered, expected)
        if expected is not None and covered > expected:
            raise InputError(f"Cannot merge: the shards hold {covered:,} chunks, not {expected:,}.")
    if count is not None and len(shards) != count:
        raise InputError(f"Cannot merge: --total_shards is {count}, and {len(shards)} were found.")
    return shards


def _missing(start: int, stop: int) -> InputError:
    return InputError(f"Cannot merge: the shard for chunks {start} to {stop - 1} is missing.")


def stored_range(path: Path) -> range:
    """The chunks in a shard that has no side file."""
    faiss, index = load_faiss(), read_index(path)
    if not holds_ids(index):
        raise InputError(f"Cannot merge: {path} has no side file and no inverted lists.")
    lists = faiss.extract_index_ivf(index).invlists
    firsts = [
        faiss.rev_swig_ptr(lists.get_ids(number), size).min()
        for number in range(lists.nlist)
        if (size := lists.list_size(number))
    ]
    first = int(min(firsts, default=0))
    return range(first, first + index.ntotal)


def merge_lists(index: Any, paths: Sequence[Path]) -> None:
    faiss = load_faiss()
    for path in paths:
        try:
            faiss.merge_into(index, read_index(path), False)
        except RuntimeError as error:
            raise InputError(
                f"Cannot merge: {path} does not fit --learned_index ({faiss_reason(error)})."
            ) from error
