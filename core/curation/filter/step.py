"""The step that keeps documents by their language, their quality or their fields."""

from collections.abc import Sequence
from pathlib import Path

from ...corpus.reading import ReadCorpus
from ..step import Decision, Needs, Source, Step, Tools
from . import judging, language, measuring, parsing
from .judging import Plan, judge_part
from .results import decision_of
from .settings import FilterSettings
from .summary import FilterSummary


class Filter(Step):
    """Write a corpus again with the documents that pass by language, quality or fields."""

    Settings, Summary = FilterSettings, FilterSummary
    settings: FilterSettings

    @classmethod
    def precheck(cls, inputs: Sequence[str], root: Path, settings: FilterSettings) -> None:
        _plan(settings)
        super().precheck(inputs, root, settings)

    def prepare(self, root: Path, sources: Sequence[Source]) -> Needs:
        self._plan = plan = _plan(self.settings)
        versions = [module.VERSION for module in (judging, language, measuring, parsing)]
        return Needs(fields=list(plan.condition.uses) if plan.condition else (), identity=versions)

    def decide(self, corpus: ReadCorpus, tools: Tools) -> Decision:
        plan, documents = self._plan, corpus.documents
        tools.job.memory(len(documents), documents.longest)
        with tools.timed("filter"):
            asked = {"over": documents.parts, "total": len(documents), "unit": "documents"}
            return decision_of(
                plan, documents, tools.crew.each("filter", judge_part, plan, **asked)
            )


def _plan(settings: FilterSettings) -> Plan:
    return Plan(
        condition=parsing.parse_condition(settings.where) if settings.where else None,
        languages=settings.language,
        sets=settings.rules,
        judged_languages=settings.judged_languages,
        limits=settings.limits_in_force,
    )
