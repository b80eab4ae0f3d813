"""The tasks of the flow that mines hard negatives."""

from pathlib import Path

from ..core.curation.negatives.inputs import Inputs
from ..core.curation.negatives.job import NegativesJob, prepare_negatives
from ..core.curation.negatives.settings import NegativesSettings
from .curation import publish as publish
from .machine import on_this_machine
from .step import step


@step(name="check")
def check(root: Path, settings: NegativesSettings, inputs: Inputs) -> NegativesJob:
    return on_this_machine(prepare_negatives(root, settings, inputs), settings)
