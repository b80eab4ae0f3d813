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
