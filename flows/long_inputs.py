"""Lists of paths that are too long for a run's parameters, of which a server takes 512 KiB."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..storage.inputs.path_lists import write_path_list

_MOST_BYTES = 1 << 16
_NAME_CHARACTERS = 50  # of up to four bytes each, where a file's name has 255


def is_long(paths: Any) -> bool:
    """False for anything but a list of names, which is left for the flow's form to refuse."""
    if not (isinstance(paths, list | tuple) and all(isinstance(path, str) for path in paths)):
        return False
    return len(json.dumps(paths)) > _MOST_BYTES


def shortened(paths: Any, folder: Path) -> list[str]:
    """One `.paths` file in their place, whose name then names the run."""
    name = short_name([Path(paths[0]).name[:_NAME_CHARACTERS], *paths[1:]])
    return [str(write_path_list(folder, name, paths))]


def short_name(paths: Sequence[Any]) -> str:
    more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
    return Path(paths[0]).name + more if paths else "nothing"
