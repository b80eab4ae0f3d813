"""The flags that split a job into stages and shards."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...storage.errors import InputError
from .sharding import Shard, in_order, shard_range

Note = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class StageFlags:
    stage: int | None
    output_file: str
    input_file: str | None
    shard_id: int | None
    total_shards: int | None
    shard_index_input: str | None

    @property
    def output(self) -> Path:
        return Path(self.output_file).expanduser()

    def check_stage(self) -> None:
        if self.output.is_dir():
            raise InputError(f"--output_file {self.output} is a folder. Name a file.")
        needed = {1: ["input_file", "shard_id", "total_shards"], 2: ["shard_index_input"]}
        self.require(*needed.get(self.stage or 0, ["input_file"]))
        allowed = {"shard_id": [1], "total_shards": [1, 2], "shard_index_input": [2]}
        for name, stages in allowed.items():
            if getattr(self, name) is not None and self.stage not in stages:
                raise InputError(f"--{name} needs --stage {stages[0]}.")
        self.rows(0)

    def require(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) is None:
                job = "This" if self.stage is None else f"--stage {self.stage}"
                raise InputError(f"{job} needs --{name}.")

    def rows(self, chunks: int) -> range:
        if self.shard_id is None or self.total_shards is None:
            return range(chunks)
        return shard_range(chunks, self.shard_id, self.total_shards)

    def whole_set(self, shards: list[Shard], chunks: int | None) -> list[Shard]:
        if chunks is None and self.total_shards is None and not any(s.facts for s in shards):
            raise InputError(
                "These shards have no side files, so a missing last one would go unnoticed. "
                "Give --total_shards or --input_file."
            )
        return in_order(shards, chunks, self.total_shards)
