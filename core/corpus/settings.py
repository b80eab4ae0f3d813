"""How a corpus is read. Each field is also a command-line flag."""

import re
from typing import Literal, Self

from pydantic import field_validator, model_validator

from ..embed.settings import DEFAULT_MODEL as DEFAULT_MODEL
from ..job.settings import Encoding, MemorySettings, OnError, setting


class ReadingSettings(MemorySettings):
    text_field: str = setting(
        "text", "The field or column with the text. For several, A,B.", shapes="read"
    )
    id_field: str | None = setting(
        None, "The field with a unique id. Default: id if present, else FILE:LINE.", shapes="read"
    )
    split: Literal["lines", "paragraphs"] | None = setting(
        None, "Make a document of each line or paragraph of a text file.", shapes="read"
    )
    split_at: str | None = setting(
        None,
        "Start a document at each line of a text file that matches this regular expression.",
        shapes="read",
    )
    encoding: Encoding = None
    on_error: OnError = "fail"

    @property
    def splits(self) -> bool:
        return bool(self.split or self.split_at)

    @property
    def kept_fields(self) -> tuple[str, ...]:
        """Those of the records that a result carries along."""
        return ()

    @field_validator("split_at")
    @classmethod
    def _is_a_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from None
        return pattern

    @model_validator(mode="after")
    def _splits_one_way(self) -> Self:
        if self.split and self.split_at:
            raise ValueError("Give --split or --split-at, not both")
        return self
