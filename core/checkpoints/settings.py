"""The settings of a checkpoint import. Each field is also a command-line flag."""

from typing import Literal

from pydantic import field_validator

from ..job.settings import Settings, setting
from .names import Rename


class MatchSettings(Settings):
    prefix: str | None = setting(None, "The checkpoint's prefix, such as student. Default: infer.")
    target_prefix: str | None = setting(None, "The part of the model to fill. Default: infer.")
    rename: list[str] = setting([], "OLD=NEW, such as blocks.{n}.attn=layer.{n}.attention.")
    flatten: list[str] = setting([], "LAYER=CHANNELS, for a Flax Linear that follows a flatten.")
    allow_partial: bool = setting(
        False, "Initialise missing and mismatched tensors afresh, and leave extra layers behind."
    )
    strict: bool = setting(False, "Fail if any of the checkpoint's tensors is unused, even a head.")
    lora_scale: float | None = setting(
        None, "lora_alpha / r, for merging LoRA. Default: as adapter_config.json says.", ge=0
    )
    seed: int = setting(0, "The seed of fresh tensors.", ge=0, lt=2**32)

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

    into: str = setting(
        ..., "A model's name or folder, or package.module:factory.", path="if there", min_length=1
    )
    architecture: str | None = setting(
        None, "A transformers class, such as BertModel. Default: the model's own."
    )
    dtype: Literal["float32", "float16", "bfloat16"] | None = setting(
        None, "Cast the weights. Default: as in the checkpoint."
    )
