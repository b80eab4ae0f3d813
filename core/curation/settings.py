"""The settings of the jobs that curate training data. Each field is also a command-line flag."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..evaluation.settings import AnswerField, QuestionField
from ..retrieval.settings import (
    MAX_K,
    EmbeddingSettings,
    KnnSettings,
    ModelSettings,
    QueryPrefix,
    ReadingSettings,
)
from ..settings import setting


def _listed(paths: Any) -> Any:
    return [paths] if isinstance(paths, str) else paths


Paths = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class MappingSettings(EmbeddingSettings, ReadingSettings):
    k: int = setting(16, "Nearest documents to find for each.", ge=1, le=MAX_K)
    recall: float = setting(0.95, "The share of those that the search must find.", gt=0, le=1)

    def for_map(self) -> KnnSettings:
        """The map reads the texts that the job has stored, not the user's files."""
        same = {*EmbeddingSettings.model_fields, "k", "recall"}
        same |= {"devices", "workers", "scheduler", "memory"}
        return KnnSettings(**self.model_dump(include=same), unit="document", allow_shrink=True)


class DedupSettings(MappingSettings):
    """What counts as a copy, and which of the copies stays."""

    threshold: float = setting(
        0.8, "Drop a document if a kept one has this share of its word 5-grams.", gt=0, le=1
    )
    keep_by: str | None = setting(
        None, "A field with a number or a date. Of copies, the highest stays. Default: the longest."
    )
    against: Paths = setting((), "Other corpora. Their copies go too, and they are not written.")
    semantic: float | None = setting(
        None,
        "Also drop paraphrases: documents with this cosine to a kept one. Only this uses a model.",
        gt=0,
        le=0.9999,
    )


class DecontaminateSettings(ReadingSettings):
    """Which questions must not be in a corpus."""

    data: Paths = Field(min_length=1, description="Benchmarks: each a file, a folder or a tar.")
    question_field: QuestionField = None
    answer_field: AnswerField = None
    min_overlap: float = setting(
        0.75, "The share of a question's words, and of its answer's, that is a leak.", ge=0.5, le=1
    )
    cut: bool = setting(False, "Cut the passage out, and keep the rest of its document.")


class OrderSettings(MappingSettings):
    """How related documents are found."""

    k: int = setting(10, "Nearest documents to find for each.", ge=1, le=MAX_K)
    threshold: float = setting(
        0.8, "Keep a document apart from one that has this share of its word 5-grams.", gt=0, le=1
    )


class NegativesSettings(ModelSettings, ReadingSettings):
    """Which passages become a query's negatives. They mean what `mine_hard_negatives`' do."""

    query_field: str | None = setting(None, "The field with the query. Default: the first.")
    positive_field: str | None = setting(None, "The field with its passage. Default: the second.")
    corpus: Paths = setting((), "More passages to choose from, beside the positives.")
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
    cross_encoder: str | None = setting(
        None, "A cross-encoder that scores the candidates again. The limits then apply to it."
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
