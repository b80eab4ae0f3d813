"""The settings of the jobs that curate training data. Each field is also a command-line flag."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ..benchmarks.settings import LeakSettings
from ..job.settings import Settings, setting
from ..retrieval.settings import MAX_K, EmbeddingSettings, KnnSettings, ReadingSettings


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
        0.8,
        "Drop a document if a kept one has this share of its word 5-grams, and of its own text.",
        gt=0,
        le=1,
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


class _Benchmarks(Settings):
    data: Paths = Field(min_length=1, description="Benchmarks: each a file, a folder or a tar.")
    cut: bool = setting(False, "Cut the passage out, and keep the rest of its document.")


class DecontaminateSettings(LeakSettings, _Benchmarks, ReadingSettings):
    """Which questions must not be in a corpus."""


class OrderSettings(MappingSettings):
    """How related documents are found."""

    k: int = setting(10, "Nearest documents to find for each.", ge=1, le=MAX_K)
    threshold: float = setting(
        0.8, "Keep a document apart from one that has this share of its word 5-grams.", gt=0, le=1
    )
