"""The settings of a batch plan. Each field is also a command-line flag."""

from typing import Literal, Self

from pydantic import model_validator

from ..settings import Encoding, OnError, Settings, setting


class BatchSettings(Settings):
    """How utterances become batches for every epoch, step and rank."""

    max_duration: float | None = setting(
        None, "Seconds in a batch: its length times its longest utterance.", gt=0
    )
    batch_size: int | None = setting(None, "Utterances in a batch, instead.", ge=1, lt=1 << 31)
    world_size: int = setting(1, "Ranks that train.", ge=1, lt=1 << 31)
    epochs: int = setting(1, "Epochs to store. The sampler computes later ones.", ge=1)
    seed: int = setting(42, "Decides every shuffle.", ge=0, lt=1 << 63)
    strategy: Literal["pools", "semi-sorted"] = setting(
        "pools", "Shuffle inside pools of like durations, or sort with added noise."
    )
    randomness: float | None = setting(
        None,
        "For pools: more gives fewer repeated pairs and more padding, and 0 sorts "
        "exactly. Default: 1.",
        ge=0,
        le=1e6,
    )
    randomization_factor: float | None = setting(
        None,
        "For semi-sorted: the noise, as a share of the range of durations. Default: 0.1.",
        ge=0,
        le=1e6,
    )
    min_duration: float | None = setting(None, "Leave out utterances shorter than this.", ge=0)
    max_utterance_duration: float | None = setting(
        None, "Leave out utterances longer than this.", gt=0
    )
    encoding: Encoding = None
    on_error: OnError = "fail"

    @model_validator(mode="after")
    def _flags_agree(self) -> Self:
        if (self.max_duration is None) == (self.batch_size is None):
            raise ValueError("Give either --max-duration or --batch-size")
        if self.strategy == "pools" and self.randomization_factor is not None:
            raise ValueError("--randomization-factor needs --strategy semi-sorted")
        if self.strategy == "semi-sorted" and self.randomness is not None:
            raise ValueError("--randomness needs --strategy pools")
        return self
