"""The step that removes copies."""

from collections.abc import Sequence
from pathlib import Path

from ...copies.finding import check_copies, find_copies
from ...copies.grams import RULE_VERSION, storing_grams
from ...corpus.files import check_local_inputs, require_apart, text_files
from ...corpus.reading import ReadCorpus
from ..step import Decision, Needs, Source, Step, Tools, Turn
from .ranking import ranks_of
from .results import decision_of
from .settings import DedupSettings
from .summary import DedupSummary


class Dedup(Step):
    """Write a corpus again without its copies, excerpts and mirrors."""

    Settings, Summary = DedupSettings, DedupSummary
    turn = Turn.DROPS_COPIES
    settings: DedupSettings

    @classmethod
    def precheck(cls, inputs: Sequence[str], root: Path, settings: DedupSettings) -> None:
        check_local_inputs(settings.against, root, settings)
        super().precheck(inputs, root, settings)

    def prepare(self, root: Path, sources: Sequence[Source]) -> Needs:
        settings = self.settings
        others = text_files(settings.against, root, settings) if settings.against else []
        require_apart([file for source in sources for file in source.files], others)
        return Needs(
            rank=settings.keep_by,
            others=others,
            beside=storing_grams,
            a_map=bool(settings.semantic),
            identity=RULE_VERSION,
        )

    def decide(self, corpus: ReadCorpus, tools: Tools) -> Decision:
        settings, mapped, near = self.settings, None, None
        ranks = ranks_of(corpus.documents, settings.keep_by)
        if settings.semantic:
            mapped = tools.map_documents(corpus.everything, only_readable=True)
            near = Path(mapped.out), settings.semantic, mapped.snapshot
        with tools.timed("match"):
            copies = find_copies(tools.job, corpus, settings.threshold, tools.crew, ranks, near)
        with tools.timed("verify"):
            checked = check_copies(tools.job, settings.threshold, copies, tools.crew)
        return decision_of(settings, copies, checked, mapped)
