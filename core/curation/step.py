"""A step looks at documents and decides. The pipeline reads them, applies that, and writes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from ...storage.formats.documents import Fields
from ...storage.inputs.finding import InputFile
from ...storage.progress import StageTimes
from ..corpus.documents import Documents
from ..corpus.files import check_local_inputs
from ..corpus.job import TextJob
from ..corpus.reading import Beside, ReadCorpus
from ..corpus.settings import ReadingSettings
from ..job.crew import Crew
from ..retrieval import Summary as MapSummary
from .report import Shown
from .summary import CurationSummary


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a step asks of the pipeline, beyond each document's text."""

    fields: Fields | None = None  # to read, in place of the usual ones
    others: Sequence[InputFile] = ()  # a second corpus, which is read and not written
    beside: Beside | None = None  # work on the texts while they are read
    paths: Sequence[Path] = ()  # that workers must see
    a_map: bool = False  # of the documents. The settings are then `MappingSettings`
    reorders: bool = False  # so records of all files must fit in one


class MapDocuments(Protocol):
    def __call__(
        self, documents: Documents, wanted: np.ndarray | None = None, only_readable: bool = False
    ) -> MapSummary:
        """Of all, of the `wanted` ones alone, or of those that the model reads."""
        ...


class Tools(NamedTuple):
    job: TextJob
    crew: Crew
    timed: StageTimes
    map_documents: MapDocuments


class Removals(NamedTuple):
    """The account of what went, a block at a time. `Documents.described` names each document."""

    schema: pa.Schema
    tables: Callable[[], Iterable[pa.Table]]


@dataclass(frozen=True, kw_only=True)
class Decision:
    kept: np.ndarray  # marks the documents that stay
    cuts: Sequence[str | None] = ()  # for each part, the piece with its new texts
    order: Path | None = None  # of an array of all documents, if they move
    removals: Removals | None = None  # None lists what went under the job's name
    pieces: Sequence[str] = ()  # of its work, which the next run may reuse
    figures: Mapping[str, Any] = field(default_factory=dict)  # the fields that its summary adds
    shown: Shown = field(default_factory=Shown)  # in the report


class Step(ABC):
    """A subclass and a `step_job` in `job/kinds.py` make a job. Its docstring is the flow's."""

    Settings: ClassVar[type[ReadingSettings]] = ReadingSettings
    Summary: ClassVar[type[CurationSummary]] = CurationSummary

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    @classmethod
    def precheck(cls, inputs: Sequence[str], root: Path, settings: Any) -> None:
        check_local_inputs(inputs, root, settings)

    def prepare(self, root: Path, files: Sequence[InputFile]) -> Needs:
        """And make every check that can come before work starts."""
        return Needs()

    @abstractmethod
    def decide(self, corpus: ReadCorpus, tools: Tools) -> Decision: ...
