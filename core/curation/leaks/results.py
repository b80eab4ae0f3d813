"""What `decontaminate` publishes: the list of removals, the summary and the report's examples."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ....storage.arrays import spans
from ....storage.curation.arrow_rows import ArrowRows, mapped_table
from ....storage.curation.pieces import CutPiece
from ...evaluation.overlap import bare, is_too_short
from ..documents import Documents, pc
from ..publishing import Publication
from ..report import EXAMPLES, EXCERPT_CHARACTERS, Example, Marked, Section
from ..summary import BenchmarkLeaks, DecontaminateSummary
from .benchmarks import Benchmarks, Sought, benchmarks_of
from .finding import Leaks

_BLOCK_ROWS = 1 << 12
_WORD = re.compile(r"([^\W_]+)")
_REMOVED = pa.schema(
    {
        "document_id": pa.string(),
        "reason": pa.string(),
        "matched": pa.string(),
        "share": pa.float64(),
        "benchmark": pa.string(),
        "questions": pa.int64(),
        "passages": pa.list_(pa.string()),
        "file": pa.string(),
        "line": pa.int64(),
    }
)


class Cuts:
    def __init__(self, stored: Documents, pieces: Sequence[CutPiece]) -> None:
        self.names = [piece.name for piece in pieces]
        tables = [mapped_table(piece.table) for piece in pieces]
        rows = [p.first + t["row"].to_numpy() for p, t in zip(stored.parts, tables, strict=False)]
        self.documents = np.concatenate([np.empty(0, int), *rows])
        passages = (pc.list_flatten(table["passages"]) for table in tables)
        self.characters = sum(pc.sum(pc.utf8_length(some)).as_py() or 0 for some in passages)
        self._rows = ArrowRows([piece.table for piece in pieces], list(map(len, tables)))

    def passages(self, documents: np.ndarray) -> list[list[str]]:
        rows = np.searchsorted(self.documents, documents)
        return self._rows.take(rows, ["passages"])["passages"].to_pylist() if len(rows) else []


def kept_documents(stored: Documents, leaks: Leaks, cuts: Cuts) -> np.ndarray:
    kept = np.ones(len(stored), bool)
    kept[leaks.documents[leaks.counts]] = False
    kept[cuts.documents] = True
    return kept


def publish_decontamination(
    publication: Publication, sought: Sought, leaks: Leaks, cuts: Cuts, least: float
) -> tuple[DecontaminateSummary, str]:
    stored, benchmarks = publication.corpus.documents, benchmarks_of(sought)
    pieces = [*(piece.name for piece in leaks.pieces), *cuts.names]
    summary = DecontaminateSummary(
        **publication.publish(pieces, (_REMOVED, _removals(stored, benchmarks, leaks, cuts))),
        kept=int(kept_documents(stored, leaks, cuts).sum()),
        cut=len(cuts.documents),
        cut_characters=cuts.characters,
        benchmarks=list(_by_benchmark(benchmarks, leaks)),
    )
    return summary, publication.report(summary, list(_sections(stored, benchmarks, leaks, least)))


def _by_benchmark(benchmarks: Benchmarks, leaks: Leaks) -> Iterator[BenchmarkLeaks]:
    owners = np.array(benchmarks.owners)
    leaked, stock = owners[np.unique(leaks.questions[leaks.counts])], owners[list(leaks.stock)]
    for number, questions in enumerate(benchmarks.each):
        yield BenchmarkLeaks(
            benchmarks.names[number],
            benchmarks.read_as[number],
            len(questions),
            count := int((leaked == number).sum()),
            count / len(questions),
            sum(map(is_too_short, questions)),
            int((stock == number).sum()),
        )


def _removals(
    stored: Documents, benchmarks: Benchmarks, leaks: Leaks, cuts: Cuts
) -> Iterator[pa.Table]:
    best = leaks.best_of_each_document(leaks.counts)
    counts = np.unique(leaks.documents[leaks.counts], return_counts=True)[1]
    for block in spans(len(best), _BLOCK_ROWS):
        rows = best[block]
        documents, questions = leaks.documents[rows], leaks.questions[rows].tolist()
        are_cut = np.isin(documents, cuts.documents)
        cut, whole = iter(cuts.passages(documents[are_cut])), leaks.passages(rows).to_pylist()
        columns = {
            "reason": np.where(are_cut, "leak cut out", "leak"),
            "matched": list(map(benchmarks.name_of, questions)),
            "share": leaks.shares[rows],
            "benchmark": [benchmarks.names[benchmarks.owners[number]] for number in questions],
            "questions": counts[block],
            "passages": [
                next(cut) if is_cut else [one] for is_cut, one in zip(are_cut, whole, strict=True)
            ],
        }
        yield pa.table(stored.described(documents) | columns)


def _sections(
    stored: Documents, benchmarks: Benchmarks, leaks: Leaks, least: float
) -> Iterator[Section]:
    def examples(among: np.ndarray, sign: int) -> list[Example]:
        rows = leaks.best_of_each_document(among)
        rows = rows[np.argsort(sign * leaks.shares[rows], kind="stable")]
        firsts = np.unique(leaks.questions[rows], return_index=True)[1]
        return list(map(example, rows[np.sort(firsts)[:EXAMPLES]].tolist()))

    def example(row: int) -> Example:
        number, passage = int(leaks.questions[row]), leaks.passages(np.array([row]))[0].as_py()
        question = "\n".join(
            [benchmarks.questions[number].text, *benchmarks.questions[number].choices]
        )
        return Example(
            f"holds {int(1000 * leaks.shares[row]) / 10}% of the question or its answer",
            stored.id_of(leaks.documents[row]),
            _marked(passage, question),
            f"{benchmarks.names[benchmarks.owners[number]]}: {benchmarks.name_of(number)}",
            _marked(question, passage),
        )

    note = f"The leaks nearest to the threshold of {least}. Shared words are marked."
    yield Section("Removed", note, examples(leaks.counts, 1))
    stays = ~np.isin(leaks.documents, leaks.documents[leaks.counts])
    note = "The kept documents that came nearest to it."
    yield Section("Kept", note, examples(stays & (leaks.shares < least), -1))
    if leaks.stock:
        note = "Short questions that so many documents hold that they count as ordinary text."
        yield Section("Stock phrases", note, examples(~leaks.counts & (leaks.shares >= least), -1))


def _marked(text: str, other: str) -> Marked:
    theirs = set(map(bare, _WORD.findall(other))) - {""}
    shown = text[:EXCERPT_CHARACTERS] + " […]" * (len(text) > EXCERPT_CHARACTERS)
    stretches = [(stretch, bare(stretch) in theirs) for stretch in _WORD.split(shown)]
    for gap in range(2, len(stretches) - 1, 2):  # words are at the odd places
        stretches[gap] = stretches[gap][0], stretches[gap - 1][1] and stretches[gap + 1][1]
    return stretches
