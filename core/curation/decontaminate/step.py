"""The step that removes benchmarks' questions."""

from collections.abc import Sequence
from pathlib import Path

from ....storage.inputs.remote import is_remote
from ...benchmarks.items.mmlu import locate_benchmark
from ...benchmarks.sought import sought_for
from ...corpus.reading import ReadCorpus
from ..step import Decision, Needs, Source, Step, Tools
from .cutting import cut_leaks
from .finding import find_leaks
from .results import Cuts, decision_of
from .settings import DecontaminateSettings
from .summary import DecontaminateSummary


class Decontaminate(Step):
    """Write a corpus again without the documents or passages that leak benchmarks."""

    Settings, Summary = DecontaminateSettings, DecontaminateSummary
    settings: DecontaminateSettings

    @classmethod
    def precheck(cls, inputs: Sequence[str], root: Path, settings: DecontaminateSettings) -> None:
        for data in (data for data in settings.data if not is_remote(data)):
            locate_benchmark(data)
        super().precheck(inputs, root, settings)

    def prepare(self, root: Path, sources: Sequence[Source]) -> Needs:
        settings = self.settings
        self._sought = sought_for(settings.data, settings, settings.encoding, settings.devices)
        return Needs(paths=self._sought.paths, identity=self._sought.fingerprint)

    def decide(self, corpus: ReadCorpus, tools: Tools) -> Decision:
        settings, sought, stored, crew = self.settings, self._sought, corpus.documents, tools.crew
        with tools.timed("match"):
            leaks = find_leaks(tools.job.root, sought, stored, settings, crew)
            pieces = cut_leaks(sought, stored, leaks, settings, crew) if settings.cut else []
        return decision_of(stored, sought, leaks, Cuts(stored, pieces), settings)
