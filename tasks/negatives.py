"""The tasks of the flow that mines hard negatives."""

from ..core.curation.negatives.job import prepare_negatives
from .curation import publish as publish
from .step import step

check = step(name="check")(prepare_negatives)
