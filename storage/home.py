"""The folder of what belongs to no job: the local server, and copies of remote input."""

import os
from pathlib import Path

HOME_ADVICE = "Set NEARFIELD_HOME to a folder on a local disk."


def home_folder() -> Path:
    return Path(os.environ.get("NEARFIELD_HOME") or "~/.nearfield").expanduser().absolute()
