"""The settings of a step that asks for a map of documents."""

from ..corpus.settings import ReadingSettings
from ..embed.settings import EmbeddingSettings
from ..job.settings import setting
from ..retrieval import KnnSettings
from ..search.limits import MAX_K


class MappingSettings(EmbeddingSettings, ReadingSettings):
    k: int = setting(16, "Nearest documents to find for each.", ge=1, le=MAX_K)
    recall: float = setting(0.95, "The share of those that the search must find.", gt=0, le=1)

    def for_map(self) -> KnnSettings:
        """The map reads the texts that the job has stored, not the user's files."""
        same = {*EmbeddingSettings.model_fields, "k", "recall"}
        same |= {"devices", "workers", "scheduler", "memory"}
        return KnnSettings(**self.model_dump(include=same), unit="document", allow_shrink=True)
