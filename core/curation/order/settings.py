"""The settings of `order`. Each field is also a command-line flag."""

from ...job.settings import setting
from ...search.limits import MAX_K
from ..settings import MappingSettings


class OrderSettings(MappingSettings):
    """How related documents are found."""

    k: int = setting(10, "Nearest documents to find for each.", ge=1, le=MAX_K)
    threshold: float = setting(
        0.8, "Keep a document apart from one that has this share of its word 5-grams.", gt=0, le=1
    )
