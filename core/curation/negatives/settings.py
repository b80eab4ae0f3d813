"""The settings of `negatives`. Each field is also a command-line flag."""

from typing import Literal, Self

from pydantic import model_validator

from ...corpus.settings import ReadingSettings
from ...embed.settings import ModelSettings, QueryPrefix
from ...job.settings import Paths, setting
from ...search.limits import MAX_K


class NegativesSettings(ModelSettings, ReadingSettings):
    """Which passages become a query's negatives. They mean what `mine_hard_negatives`' do."""

    query_field: str | None = setting(
        None, "The field with the query. Default: by its usual names, else the first."
    )
    positive_field: str | None = setting(
        None, "The field with its passage, or a list of them. Default: likewise, else the second."
    )
    label_field: str | None = setting(
        None, "The field that says whether a pair is right, or none. Default: by its usual names."
    )
    min_label: float | None = setting(None, "Of graded labels, the lowest that marks a positive.")
    positive_label: str | None = setting(
        None, "The label that marks a positive. Default: 1 or yes."
    )
    queries: Paths = setting((), "The texts of queries that the pairs give by id.", path="always")
    corpus: Paths = setting(
        (), "More passages to choose from, beside the positives.", path="always"
    )
    query_prefix: QueryPrefix = None
    num_negatives: int = setting(3, "Negatives for each query.", ge=1, le=MAX_K)
    range_min: int = setting(0, "Skip so many of the best candidates.", ge=0, le=MAX_K)
    range_max: int | None = setting(None, "Choose among so many of the best.", ge=1, le=MAX_K)
    max_score: float | None = setting(None, "The highest score of a negative.")
    min_score: float | None = setting(None, "The lowest score of a negative.")
    absolute_margin: float | None = setting(
        None, "A negative scores at least this much below the query's lowest positive."
    )
    relative_margin: float | None = setting(
        None, "The same, as a share of that positive's score, such as 0.05."
    )
    sampling_strategy: Literal["top", "random"] = setting(
        "top", "Take the best in the range, or draw from it."
    )
    seed: int = setting(0, "For the random draw.", ge=0, lt=1 << 31)
    search: Literal["auto", "exact", "clustered"] = setting(
        "auto", "auto is exact while that costs little, and clustered after."
    )
    recall: float = setting(
        0.95, "The share of the true candidates that a clustered search must find.", gt=0, le=1
    )
    cross_encoder: str | None = setting(
        None,
        "A cross-encoder that scores the candidates again. The limits then apply to it.",
        path="if there",
    )
    output_format: Literal["triplet", "n-tuple", "labeled-pair", "labeled-list"] = setting(
        "triplet", "The table's layout, as sentence-transformers' losses take it."
    )
    output_scores: bool = setting(False, "Add the scores, in place of any labels.")

    def for_pairs(self) -> Self:
        """Only the corpus is split."""
        return self.model_copy(update={"split": None, "split_at": None})

    @model_validator(mode="after")
    def _limits_leave_room(self) -> Self:
        if self.min_label is not None and self.positive_label is not None:
            raise ValueError("Give --min-label or --positive-label, not both")
        if self.range_max and self.range_max - self.range_min < self.num_negatives:
            raise ValueError(
                f"From --range-min {self.range_min} to --range-max {self.range_max} there is no "
                f"room for {self.num_negatives} negatives"
            )
        if (
            self.min_score is not None
            and self.max_score is not None
            and self.min_score > self.max_score
        ):
            raise ValueError("--min-score is above --max-score")
        return self
