"""What each of these jobs does last: publish the corpus, and write the report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ...storage.curation import CORPUS
from ...storage.curation.result import publish_corpus
from ...storage.folder.job_records import RecordFile, timestamp
from ...storage.inputs.skipped import publish_skipped
from ..corpus.job import TextJob
from ..corpus.reading import ReadCorpus
from ..corpus.writing import Output
from ..job.output_folder import REPORT
from .report import Listing, Section, write_report
from .summary import CurationSummary


@dataclass(frozen=True)
class Publication:
    job: TextJob
    record: RecordFile
    corpus: ReadCorpus
    output: Output
    seconds: dict[str, float]

    def publish(
        self, pieces: Iterable[str], removed: tuple[pa.Schema, Iterable[pa.Table]] | None = None
    ) -> dict[str, Any]:
        """Returns the fields that all summaries have, but for `kept`."""
        root, documents = self.job.root, self.corpus.documents
        self.corpus.require_unchanged()
        fields = {
            "created": timestamp(),
            "settings": self.job.settings.model_dump(mode="json"),
            "output": self.output.name,
            "pieces": sorted({*documents.names, *pieces}),
        }
        (root / REPORT).unlink(missing_ok=True)  # a kill must not leave it beside another corpus
        publish_corpus(root, self.record, fields, self.output.corpus, removed)
        skipped_file = publish_skipped(root, self.corpus.skipped_path)
        return {
            "out": str(root),
            "corpus": str(root / CORPUS),
            "documents": len(documents),
            "shards": len(self.output.corpus.shards),
            "skipped": self.corpus.skipped,
            "skipped_file": skipped_file and str(skipped_file),
            "seconds": self.seconds,
            "report": str(root / REPORT),
        }

    def report(
        self,
        summary: CurationSummary,
        sections: Sequence[Section],
        bars: dict[str, dict[str, float]] | None = None,
        listing: Listing | None = None,
    ) -> str:
        return write_report(
            self.job, self.record, summary.rows(), summary.seconds, sections, bars, listing
        )
