"""The settings of `curate`. Each field is also a command-line flag."""

from ...corpus.settings import ReadingSettings


class CurateSettings(ReadingSettings):
    """Where the work is done, and how a source is read if its file does not say."""
