"""Every job, declared once. Commands, flows, forms, deployments and `gc` all read this list."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

from ...storage.checkpoints import IMPORT
from ...storage.curation import DECONTAMINATION, DEDUP, NEGATIVES, ORDER
from ...storage.evaluation import CONTAMINATION, EVALUATION
from ...storage.folder.job_records import RecordFile
from ...storage.folder.manifest import MANIFEST
from ...storage.speech import PLAN

if TYPE_CHECKING:
    from ...storage.folder.pieces import Piece

_PACKAGE = __name__.partition(".")[0]


class Pieces(Protocol):
    """`gc` frees the pieces of these kinds that no job has in use, and no others."""

    piece_kinds: "Sequence[type[Piece]]"

    def pieces_in_use(self, root: Path) -> Iterable[str]: ...


@dataclass(frozen=True, kw_only=True)
class JobKind:
    """What is given by name is imported only when needed, which keeps `--help` quick."""

    name: str  # of its flow and deployments; the flow's signature is its form
    module: str  # in `flows/`, with a function of its name, and in `cli/`, with one of its command
    command: str | None = None
    help: str = ""
    source: str | None = None  # the parameter with the input, which names a run
    paths: tuple[str, ...] = ()  # settings that hold a path
    one_of: tuple[str, ...] = ()  # settings of which at least one is needed
    record: RecordFile | None = None  # the file that says whose an output folder is
    pieces: str | None = None  # its `Pieces`, in `storage/`
    pools: tuple[str, ...] = ("cpu", "gpu")

    @property
    def function(self) -> str:
        return self.name.replace("-", "_")

    @property
    def entrypoint(self) -> str:
        return f"{_PACKAGE}.flows.{self.module}.{self.function}"

    def load_flow(self) -> Any:
        return resolve_name(self.entrypoint)

    def load_pieces(self) -> Pieces | None:
        return resolve_name(f"{_PACKAGE}.storage.{self.pieces}") if self.pieces else None


_MAP_JOB = partial(JobKind, module="retrieval", record=MANIFEST, pieces="corpus.maps")
_CORPUS_JOB = partial(JobKind, module="curation", source="inputs", pieces="curation.pieces")
_DECLARED = [
    _MAP_JOB(
        name="knn",
        command="knn",
        help="Find every chunk's nearest chunks from other documents.",
        source="inputs",
        paths=("database", "faiss_index"),
    ),
    _MAP_JOB(
        name="index",
        command="index",
        help="Chunk and embed a corpus, for --database or search.",
        source="inputs",
    ),
    _MAP_JOB(
        name="neighbors",
        command="neighbors",
        help="Find the nearest neighbours among your own vectors.",
        source="vectors",
        paths=("groups", "faiss_index", "database", "database_groups"),
    ),
    _CORPUS_JOB(
        name="dedup",
        command="dedup",
        help="Write a corpus again without its copies, excerpts and mirrors.",
        paths=("against",),
        record=DEDUP,
    ),
    _CORPUS_JOB(
        name="decontaminate",
        command="decontaminate",
        help="Write a corpus again without benchmarks' questions.",
        paths=("data",),
        record=DECONTAMINATION,
        pools=("cpu",),
    ),
    _CORPUS_JOB(
        name="order",
        command="order",
        help="Write a corpus again with related documents together.",
        record=ORDER,
    ),
    JobKind(
        name="negatives",
        module="mining",
        command="negatives",
        help="Mine hard negatives for pairs of a query and a passage.",
        source="pairs",
        paths=("corpus",),
        record=NEGATIVES,
        pieces="curation.pieces",
    ),
    JobKind(
        name="batches",
        module="speech",
        command="batches",
        help="Plan speech batches for every epoch, step and rank.",
        source="manifests",
        paths=("tars",),
        one_of=(
            "max_duration",
            "batch_size",
            "max_tokens",
            "max_utterances",
            "bucket_duration_bins",
        ),
        record=PLAN,
        pieces="speech.plan",
        pools=("cpu",),
    ),
    JobKind(
        name="mmlu",
        module="evaluation",
        command="mmlu",
        help="Score a language model on MMLU.",
        paths=("data", "retrieve_from", "contamination"),
        record=EVALUATION,
        pieces="evaluation.results:PREDICTIONS",
    ),
    JobKind(
        name="contamination",
        module="evaluation",
        command="contamination",
        help="Find a benchmark's questions in a corpus or an index.",
        source="corpus",
        paths=("data",),
        record=CONTAMINATION,
        pieces="evaluation.results:FINDINGS",
    ),
    JobKind(
        name="import-checkpoint",
        module="checkpoints",
        command="checkpoint",
        help="Inspect a PyTorch checkpoint, or import it into a model.",
        source="checkpoint",
        record=IMPORT,
        pools=("cpu",),
    ),
    JobKind(name="refresh", module="refreshing", source="inputs"),
]
JOBS = {job.name: job for job in _DECLARED}
RECORDS = list(dict.fromkeys(job.record for job in _DECLARED if job.record))
