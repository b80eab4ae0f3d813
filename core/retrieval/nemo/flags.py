"""The flags of a NeMo command, as `cli/nemo_flags.py` declares them."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from ....storage.errors import InputError

Note = Callable[[str], None]


class Flags(Namespace):
    @property
    def output(self) -> Path:
        return Path(self.output_file).expanduser()

    def path(self, name: str) -> Path | None:
        return Path(value).expanduser() if (value := getattr(self, name)) else None

    def require(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) is None:
                job = "This" if self.stage is None else f"--stage {self.stage}"
                raise InputError(f"{job} needs --{name}.")
