"""The settings of a checkpoint import. Each field is also a command-line flag."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from ..settings import Settings
from .names import Rename


class MatchSettings(Settings):
    prefix: Annotated[
        str | None, Field(description="The checkpoint's prefix, such as student. Default: infer.")
    ] = None
    target_prefix: Annotated[
        str | None, Field(description="The part of the model to fill. Default: infer.")
    ] = None
    rename: Annotated[
        list[str], Field(description="OLD=NEW, such as blocks.{n}.attn=layer.{n}.attention.")
    ] = []
    flatten: Annotated[
        list[str], Field(description="LAYER=CHANNELS, for a Flax Linear that follows a flatten.")
    ] = []
    allow_partial: Annotated[
        bool, Field(description="Initialise missing and mismatched tensors afresh.")
    ] = False
    seed: Annotated[int, Field(ge=0, lt=2**32, description="The seed of fresh tensors.")] = 0

    @field_validator("rename")
    @classmethod
    def _are_patterns(cls, patterns: list[str]) -> list[str]:
        return [Rename(pattern).text for pattern in patterns]

    @field_validator("flatten")
    @classmethod
    def _are_counts(cls, pairs: list[str]) -> list[str]:
        for pair in pairs:
            if not (count := pair.partition("=")[2]).isdecimal() or not int(count):
                raise ValueError("write LAYER=CHANNELS, such as head=64")
        return pairs


class ImportSettings(MatchSettings):
    """Which model a checkpoint's tensors go into, and how their names are matched."""

    into: Annotated[
        str,
        Field(min_length=1, description="A model's name or folder, or package.module:factory."),
    ]
    architecture: Annotated[
        str | None,
        Field(description="A transformers class, such as BertModel. Default: the model's own."),
    ] = None
    dtype: Annotated[
        Literal["float32", "float16", "bfloat16"] | None,
        Field(description="Cast the weights. Default: as in the checkpoint."),
    ] = None
