"""The JSON file that says which shard holds each tensor."""

import json
from pathlib import Path, PurePosixPath

from ..errors import InputError
from ..formats.streams import opened
from ..formats.text_files import decoded


def shard_homes(index: Path) -> dict[str, str]:
    with opened(index) as raw:
        try:
            homes = {
                n: str(home) for n, home in json.load(decoded(raw, None))["weight_map"].items()
            }
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise InputError(f"{index} is no index of shards: it has no `weight_map`.") from None
    for name in set(homes.values()):
        require_inside(index, name)
    return homes


def require_inside(index: Path, name: str) -> None:
    if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
        raise InputError(f"{index} names {name}, which lies outside its folder.")
