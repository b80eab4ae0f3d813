"""What a run did, as the terminal, the report and the Prefect UI all show it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ...storage.curation import REMOVED

Rows = Iterator[tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class CurationSummary:
    out: str
    corpus: str
    documents: int
    kept: int
    shards: int
    skipped: int  # bad records, which are not written
    skipped_file: str | None
    seconds: dict[str, float]
    report: str
    warnings: list[str] = field(default_factory=list)

    def rows(self) -> list[tuple[str, str]]:
        skipped = [("Skipped records", f"{self.skipped:,}, listed in skipped.parquet")]
        return [
            ("Documents", f"{self.documents:,}"),
            *(skipped if self.skipped else []),
            *self._own_rows(),
            (
                "Corpus",
                f"{self.corpus} ({self.shards:,} {'file' if self.shards == 1 else 'files'})",
            ),
        ]

    def _own_rows(self) -> Rows:
        removed = self.documents - self.kept
        yield "Kept", f"{self.kept:,}"
        listed = f", listed in {REMOVED}" if removed else ""
        yield "Removed", f"{removed:,} ({removed / self.documents:.1%}){listed}"


@dataclass(frozen=True)
class Absorber:
    """A document that stays, and how many went as its copies."""

    document_id: str
    removed: int


@dataclass(frozen=True, kw_only=True)
class DedupSummary(CurationSummary):
    reasons: dict[str, int]  # how many went for each
    unranked: int  # documents with nothing in the field `keep_by`
    recall: float  # of the copies by words, from brute force on `recall_documents` that stay
    recall_interval: tuple[float, float]  # at 95%
    recall_documents: int
    map_recall: float | None  # of the search for paraphrases
    example: str | None = None  # the first removal, in words
    empty_documents: int = 0
    absorbers: list[Absorber] = field(default_factory=list)  # those with the most
    spared: int = 0  # documents that are mostly a kept one's text, and stay for the rest

    def _own_rows(self) -> Rows:
        yield from super()._own_rows()
        yield from ((f"  {reason}", f"{count:,}") for reason, count in self.reasons.items())
        if self.example:
            yield "For example", self.example
        if self.absorbers:
            most = (f"{one.removed:,} of {one.document_id!r:.80}" for one in self.absorbers)
            yield "Most copies", ", ".join(most)
        if self.spared:
            yield "Not copies", f"{self.spared:,} share most of their text, and stay for the rest"
        if self.empty_documents:
            yield "Empty", f"{self.empty_documents:,}, which count as copies of each other"
        if self.unranked:
            yield "No --keep-by value", f"{self.unranked:,}, taken last"
        low, high = self.recall_interval
        bounds = f" (95% interval {low:.4f} to {high:.4f})" if low < high else ""
        checked = f"by brute force on {self.recall_documents:,} kept documents"
        yield "Recall", f"{self.recall:.4f} of the copies{bounds}, {checked}"
        if self.map_recall is not None:
            yield "Recall of the map", f"{self.map_recall:.4f} of the nearest documents"


@dataclass(frozen=True)
class BenchmarkLeaks:
    name: str
    read_as: str
    questions: int
    leaked: int
    leaked_share: float
    too_short: int  # to be told from ordinary text, and so not sought
    stock: int  # short, and in so many documents that they count as ordinary text
    no_flashcard: int = 0  # sought only whole: with just its answer, one is like ordinary text
    example: str = ""  # one item, as it was understood


@dataclass(frozen=True, kw_only=True)
class DecontaminateSummary(CurationSummary):
    reasons: dict[str, int]  # how many documents went or were cut for each
    cut: int  # kept documents that lost a passage
    cut_characters: int
    benchmarks: list[BenchmarkLeaks]

    def _own_rows(self) -> Rows:
        yield from super()._own_rows()
        yield from ((f"  {reason}", f"{count:,}") for reason, count in self.reasons.items())
        if self.cut:
            lost = f"{self.cut_characters:,} characters from {self.cut:,} kept documents"
            yield "Cut", f"{lost}, listed in {REMOVED}"
        for one in self.benchmarks:
            leaked = f"{one.leaked:,} of {one.questions:,} questions leaked"
            yield "Benchmark", f"{one.name}: {leaked} ({one.leaked_share:.2%})"
            yield "  read as", one.read_as
            yield "  for example", one.example
            if one.no_flashcard:
                yield (
                    "  only whole",
                    f"{one.no_flashcard:,}, whose flashcards are like ordinary text",
                )
            if one.too_short:
                yield "  not sought", f"{one.too_short:,}, too short to tell from ordinary text"
            if one.stock:
                yield "  left in", f"{one.stock:,} stock phrases, which many documents hold"


@dataclass(frozen=True, kw_only=True)
class OrderSummary(CurationSummary):
    # Mean cosines of adjacent documents. None where fewer than two have text.
    cosine: float | None
    input_cosine: float | None
    random_cosine: float | None
    jumps: int  # where the path met no unvisited neighbour
    copies: int
    adjacent_copies: int
    empty_documents: int  # they come last
    map_recall: float | None

    def _own_rows(self) -> Rows:
        if self.cosine is not None:
            others = f"{self.input_cosine:.3f} in the input, {self.random_cosine:.3f} at random"
            yield "Adjacent cosine", f"{self.cosine:.3f} ({others})"
        yield "Jumps", f"{self.jumps:,}, where no neighbour was left"
        beside = f"; {self.adjacent_copies:,} had to follow their like" * bool(self.adjacent_copies)
        yield "Copies kept apart", f"{self.copies - self.adjacent_copies:,}{beside}"
        if self.empty_documents:
            yield "Empty", f"{self.empty_documents:,}, put last"
        if self.map_recall is not None:
            yield "Recall of the map", f"{self.map_recall:.4f} of the nearest documents"
