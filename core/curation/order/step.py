"""The step that puts related documents together."""

from collections.abc import Sequence
from pathlib import Path

from ...copies.finding import find_copies
from ...copies.grams import RULE_VERSION, storing_grams
from ...corpus.reading import ReadCorpus
from ..step import Decision, Needs, Source, Step, Tools, Turn
from .ordering import decision_of, find_order
from .settings import OrderSettings
from .summary import OrderSummary


class Order(Step):
    """Write a corpus again with related documents together, and copies apart."""

    Settings, Summary = OrderSettings, OrderSummary
    turn = Turn.ORDERS
    settings: OrderSettings

    def prepare(self, root: Path, sources: Sequence[Source]) -> Needs:
        return Needs(beside=storing_grams, a_map=True, identity=RULE_VERSION)

    def decide(self, corpus: ReadCorpus, tools: Tools) -> Decision:
        with tools.timed("copies"):
            copies = find_copies(tools.job, corpus, self.settings.threshold, tools.crew)
        mapped = tools.map_documents(corpus.documents, copies.kept)
        with tools.timed("walk"):
            ordering = tools.crew.one("walk", find_order, tools.job, copies, Path(mapped.out))
        return decision_of(copies, ordering, mapped)
