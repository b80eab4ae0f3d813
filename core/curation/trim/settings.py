"""The settings of `trim`. Each field is also a command-line flag."""

from ...corpus.settings import ReadingSettings
from ...job.settings import setting


class TrimSettings(ReadingSettings):
    """Which repeated passages are cut."""

    min_words: int = setting(
        50, "Cut a repeated passage of so many words or more.", ge=5, le=10_000
    )
    code_headers: bool = setting(
        False, "Also cut from the comment at the top of a source file, such as its licence."
    )
    code: bool = setting(False, "Also cut lines from code and tables. Code may then no longer run.")
