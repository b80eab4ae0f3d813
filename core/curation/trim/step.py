"""The step that cuts repeated passages."""

from collections.abc import Sequence
from pathlib import Path

from ...corpus.reading import ReadCorpus
from ..step import Decision, Needs, Source, Step, Tools, Turn
from .finding import find_repeats
from .firsts import RULE_VERSION
from .results import decision_of
from .settings import TrimSettings
from .summary import TrimSummary


class Trim(Step):
    """Write a corpus again without the passages that it repeats."""

    Settings, Summary = TrimSettings, TrimSummary
    turn = Turn.CUTS_REPEATS
    settings: TrimSettings

    def prepare(self, root: Path, sources: Sequence[Source]) -> Needs:
        return Needs(identity=RULE_VERSION)

    def decide(self, corpus: ReadCorpus, tools: Tools) -> Decision:
        parts, pieces = find_repeats(corpus.documents, self.settings, tools)
        return decision_of(corpus.documents, parts, pieces, self.settings.min_words)
