"""How a kind of piece declares what it holds: facts, arrays and other files."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar, overload

import numpy as np

from ..errors import damaged
from ..mapping import map_array

Value = TypeVar("Value")


class _Stored(Protocol):
    """A piece."""

    @property
    def path(self) -> Path: ...

    @cached_property
    def facts(self) -> dict[str, Any]: ...


class _Declared(Generic[Value]):
    """Reads as its value on a piece, and as itself on the piece's class."""

    name = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = self.name or name

    @overload
    def __get__(self, piece: None, owner: type) -> Self: ...
    @overload
    def __get__(self, piece: _Stored, owner: type) -> Value: ...
    def __get__(self, piece: _Stored | None, owner: type) -> Any:
        return self if piece is None else self.read(piece)

    def read(self, piece: _Stored) -> Value:
        raise NotImplementedError


class Fact(_Declared[Value]):
    """A value in `piece.json`. `parse` makes it from what JSON holds."""

    def __init__(self, parse: Callable[[Any], Value] = lambda value: value) -> None:
        self._parse = parse

    def read(self, piece: _Stored) -> Value:
        return self._parse(piece.facts[self.name])


class File(_Declared[Path]):
    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, piece: _Stored) -> Path:
        return piece.path / self.name


class Array(_Declared[np.ndarray]):
    """A `.npy` file, which each use maps anew, read-only."""

    def __init__(self, name: str = "") -> None:
        self.name = name

    def read(self, piece: _Stored) -> np.ndarray:
        try:
            return map_array(piece.path / f"{self.name}.npy")
        except (FileNotFoundError, ValueError, EOFError) as error:
            raise damaged(piece.path / f"{self.name}.npy", error) from error
