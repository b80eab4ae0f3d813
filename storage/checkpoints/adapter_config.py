"""PEFT's `adapter_config.json`, which lies beside an adapter's weights."""

import json
from pathlib import Path
from typing import Any

from ..errors import InputError, first_line
from ..formats.streams import opened
from ..formats.text_files import decoded


def adapter_config(checkpoint: Path) -> dict[str, Any]:
    """Empty where there is none."""
    path = (checkpoint if checkpoint.is_dir() else checkpoint.parent) / "adapter_config.json"
    if not path.is_file():
        return {}
    with opened(path) as raw:
        try:
            return dict(json.load(decoded(raw, None)))
        except (ValueError, TypeError) as error:
            raise InputError(f"Cannot read {path}: {first_line(error)}") from error
