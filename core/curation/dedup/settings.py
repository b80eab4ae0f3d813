"""The settings of `dedup`. Each field is also a command-line flag."""

from ...job.settings import Paths, setting
from ..settings import MappingSettings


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
    against: Paths = setting(
        (), "Other corpora. Their copies go too, and they are not written.", path="always"
    )
    semantic: float | None = setting(
        None,
        "Also drop paraphrases: documents with this cosine to a kept one. Only this uses a model.",
        gt=0,
        le=0.9999,
    )
