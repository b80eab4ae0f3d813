"""The settings of `decontaminate`. Each field is also a command-line flag."""

from ...benchmarks.settings import LeakSettings
from ...corpus.settings import ReadingSettings
from ...job.settings import Paths, Settings, setting


class _Benchmarks(Settings):
    data: Paths = setting(
        ..., "Benchmarks: each a file, a folder or a tar.", path="always", min_length=1
    )
    cut: bool = setting(False, "Cut the passage out, and keep the rest of its document.")


class DecontaminateSettings(LeakSettings, _Benchmarks, ReadingSettings):
    """Which questions must not be in a corpus."""
