"""The settings of a batch plan. Each field is also a command-line flag."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..settings import Encoding, OnError, Settings


class BatchSettings(Settings):
    """How utterances become batches for every epoch, step and rank."""

    max_duration: Annotated[
        float | None,
        Field(gt=0, description="Seconds in a batch: its length times its longest utterance."),
    ] = None
    batch_size: Annotated[
        int | None, Field(ge=1, lt=1 << 31, description="Utterances in a batch, instead.")
    ] = None
    world_size: Annotated[int, Field(ge=1, lt=1 << 31, description="Ranks that train.")] = 1
    epochs: Annotated[
        int, Field(ge=1, description="Epochs to store. The sampler computes later ones.")
    ] = 1
    seed: Annotated[int, Field(ge=0, lt=1 << 63, description="Decides every shuffle.")] = 42
    strategy: Annotated[
        Literal["pools", "semi-sorted"],
        Field(description="Shuffle inside pools of like durations, or sort with added noise."),
    ] = "pools"
    randomness: Annotated[
        float | None,
        Field(
            ge=0,
            le=1e6,
            description="For pools: more gives fewer repeated pairs and more padding, and 0 sorts "
            "exactly. Default: 1.",
        ),
    ] = None
    randomization_factor: Annotated[
        float | None,
        Field(
            ge=0,
            le=1e6,
            description="For semi-sorted: the noise, as a share of the range of durations. "
            "Default: 0.1.",
        ),
    ] = None
    min_duration: Annotated[
        float | None, Field(ge=0, description="Leave out utterances shorter than this.")
    ] = None
    max_utterance_duration: Annotated[
        float | None, Field(gt=0, description="Leave out utterances longer than this.")
    ] = None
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
