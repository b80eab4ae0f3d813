"""Tensors' names: what trainers add to them, their older spellings, and `--rename`."""

import re
from collections.abc import Iterable, Sequence

from ...storage.errors import InputError

_WRAPPING = {"_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
_SPELLINGS = [
    ("weight", "gamma"),
    ("bias", "beta"),
    ("running_mean", "mean", "moving_mean"),
    ("running_var", "var", "moving_variance"),
    ("parametrizations.weight.original0", "weight_g"),
    ("parametrizations.weight.original1", "weight_v"),
]
_NUMBER = re.compile(r"\{(\w*)\}")


def unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _WRAPPING)


def is_counter(name: str) -> bool:
    return name.rpartition(".")[2] == "num_batches_tracked"


def other_spellings(name: str) -> list[str]:
    for group in _SPELLINGS:
        for ending in group:
            if f".{name}".endswith(f".{ending}"):
                return [name.removesuffix(ending) + other for other in group if other != ending]
    return []


def prefixes_of(name: str) -> list[str]:
    """From the shortest, which is empty. Each of the others ends in a dot."""
    return ["", *(name[: match.end()] for match in re.finditer(r"\.", name))]


def as_prefix(text: str) -> str:
    return f"{bare}." if (bare := unwrapped(text.strip("."))) else ""


class Rename:
    """Replaces whole dotted parts anywhere in a name. `{n}` stands for a number."""

    def __init__(self, text: str) -> None:
        self.text = text
        old, equals, self._new = (part.strip(". ") for part in text.partition("="))
        parts = _NUMBER.split(unwrapped(old))
        self._numbers = parts[1::2]
        if not (old and equals):
            raise ValueError("write OLD=NEW, such as blocks.{n}.attn=layer.{n}.attention")
        if len(set(self._numbers)) < len(self._numbers):
            raise ValueError("give each number a name of its own, such as {n} and {m}")
        if unknown := set(_NUMBER.findall(self._new)) - set(self._numbers):
            raise ValueError(f"{{{unknown.pop()}}} does not stand left of the =")
        pattern = r"(\d+)".join(map(re.escape, parts[::2]))
        self._old = re.compile(rf"(?<![^.]){pattern}(?![^.])")

    def __call__(self, name: str) -> str:
        def replacement(match: re.Match[str]) -> str:
            numbers = dict(zip(self._numbers, match.groups(), strict=True))
            return _NUMBER.sub(lambda place: numbers[place[1]], self._new)

        return ".".join(filter(None, self._old.sub(replacement, name).split(".")))


def renamed(names: Iterable[str], patterns: Sequence[str]) -> dict[str, str]:
    """Each name as it is matched, with the name that it is stored under."""
    current = {name: unwrapped(name) for name in names}
    for rename in map(Rename, patterns):
        before, current = current, {stored: rename(name) for stored, name in current.items()}
        if current == before:
            raise InputError(f"--rename {rename.text} changes no name. See `checkpoint inspect`.")
    origins: dict[str, str] = {}
    for stored, name in current.items():
        if origins.setdefault(name, stored) != stored:
            raise InputError(f"{origins[name]} and {stored} both become {name}. Use --rename.")
    return origins
