"""The folder of what belongs to no job: the local server, and copies of remote input."""

import os
from pathlib import Path


def home_folder() -> Path:
    return Path(os.environ.get("NEARFIELD_HOME") or "~/.nearfield").expanduser().absolute()
