"""What every job's settings share."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    TypeAdapter,
    field_validator,
    model_validator,
)

from ...storage.inputs.remote import absolute_name, is_remote
from .kinds import JOBS
from .output_folder import require_local

_PATHS = {"out", *(name for job in JOBS.values() for name in (job.source, *job.paths) if name)}
_PATHS_OR_NAMES = {"model", "tokenizer", "into", "cross_encoder"}


def holds_path(name: str) -> bool:
    return name in _PATHS | _PATHS_OR_NAMES


def absolute_paths(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Settings or a flow's parameters, with their relative paths taken from `folder`."""

    def absolute(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return absolute_paths(value, folder)
        if isinstance(value, list | tuple):
            return type(value)(absolute(name, one) for one in value)
        if not (value and isinstance(value, str)):
            return value
        if is_remote(value):
            if name == "out":
                require_local(value)
            return absolute_name(value) if name in _PATHS else value
        path = os.path.abspath(folder / os.path.expanduser(value))
        is_path = name in _PATHS or (
            name in _PATHS_OR_NAMES and (value[0] in ".~" or os.path.exists(path))
        )
        return path if is_path else value

    return {name: absolute(name, value) for name, value in fields.items()}


def known_encoding(name: str | None) -> str | None:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, UnicodeError):
        raise ValueError("there is no such encoding; try utf-8, cp1252 or shift_jis") from None
    return name


def setting(default: Any, description: str, **limits: Any) -> Any:
    """A field of a job's settings. Its flag, its help and its place in the form come from it."""
    return Field(default, description=description, **limits)


Encoding = Annotated[
    str | None,
    AfterValidator(known_encoding),
    Field(description="The encoding of text files, such as utf-8 or cp1250. Default: detect it."),
]
TrustRemoteCode = Annotated[
    bool, Field(description="Run the Python code that comes with the model.")
]
OnError = Annotated[
    Literal["fail", "skip"],
    Field(description="Stop at a bad record, or list it in a Parquet file and go on."),
]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def with_absolute_paths(self) -> Self:
        """A copy that means the same from any working folder."""
        fields = absolute_paths(dict(self), Path.cwd())
        return self.model_copy(update={n: v for n, v in fields.items() if v != getattr(self, n)})


class WorkerSettings(Settings):
    devices: str = setting(
        "auto",
        "auto (the first GPU, else the CPU), cpu or cuda:N. "
        "all, or a list such as cuda:0,cuda:1, starts a worker for each GPU.",
    )
    workers: int = setting(1, "CPU worker processes, which share the cores.", ge=1, le=1024)
    scheduler: str | None = setting(None, "An existing Dask scheduler, such as tcp://head:8786.")

    @model_validator(mode="after")
    def _has_one_kind_of_workers(self) -> Self:
        if self.scheduler and self.workers > 1:
            raise ValueError("Give --workers or --scheduler, not both")
        return self


class MemorySettings(WorkerSettings):
    memory: str | None = setting(
        None,
        "The most for each worker to allocate on the host, such as 8GiB. "
        "Default: up to half of its share of the machine.",
    )

    @field_validator("memory")
    @classmethod
    def _is_a_size(cls, memory: str | None) -> str | None:
        if memory is not None:
            try:
                TypeAdapter(ByteSize).validate_python(memory)
            except ValueError:
                raise ValueError("write a size such as 500MB or 8GiB") from None
        return memory

    @property
    def memory_bytes(self) -> int | None:
        return int(TypeAdapter(ByteSize).validate_python(self.memory)) if self.memory else None


def _listed(paths: Any) -> Any:
    return [paths] if isinstance(paths, str) else paths


Paths = Annotated[tuple[str, ...], BeforeValidator(_listed)]
