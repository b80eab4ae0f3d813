"""An MMLU run's settings made definite, and every check that can be made before work starts."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from ...storage.errors import InputError
from ...storage.evaluation.questions import edition_of
from ...storage.evaluation.results import FINDINGS
from ...storage.hashing import fingerprint
from ..benchmarks.items.mmlu import Split, locate_benchmark, read_benchmark
from ..compute.device_names import resolve_devices
from .backends.language_model import LanguageModel, locate_text_tokenizer, resolve_language_model
from .passages import IndexedCorpus, resolve_corpus
from .settings import MmluSettings


@dataclass(frozen=True)
class MmluJob:
    root: Path
    devices: tuple[str, ...]
    settings: MmluSettings
    data: Path
    counts: dict[str, int]  # the questions to ask in each subject
    model: LanguageModel | None  # None on a server
    tokenizer: Path | None
    corpus: IndexedCorpus | None
    # Files are read once in a run and again in the next, though a worker may outlive both.
    run: str = field(default_factory=secrets.token_hex)

    @property
    def model_fingerprint(self) -> str:
        if self.model:
            return self.model.fingerprint
        return fingerprint(self.settings.server, self.settings.model, self.settings.tokenizer)

    @property
    def paths_read(self) -> list[Path]:
        return [self.data, *([self.model.folder, self.model.tokenizer] if self.model else [])]

    @property
    def precision(self) -> str:
        return self.model.precision if self.model else "unknown"


def prepare_mmlu(root: Path, settings: MmluSettings) -> MmluJob:
    devices = resolve_devices(settings.devices)
    device = devices[0]
    data = locate_benchmark(settings.data)
    benchmark = read_benchmark(data, settings.encoding)
    questions = benchmark.questions(settings.subjects, settings.limit)
    for subject in questions:
        if (examples := len(benchmark.dev.get(subject, []))) < settings.shots:
            raise InputError(
                f"--shots {settings.shots}: {data} has {examples} dev questions for {subject}. "
                "Add its dev file, or lower --shots."
            )
    if settings.contamination:
        leaked_questions(settings.contamination, questions)
    corpus = settings.retrieve_from and resolve_corpus(
        Path(settings.retrieve_from), device, settings.trust_remote_code
    )
    model = None if settings.server else resolve_language_model(settings, device)
    tokenizer = model.tokenizer if model else locate_text_tokenizer(settings)
    counts = {subject: len(asked) for subject, asked in questions.items()}
    asked = corpus.for_queries(settings.query_prefix) if corpus else None
    return MmluJob(root, devices, settings, data, counts, model, tokenizer, asked)


def leaked_questions(folder: str, questions: Split) -> set[tuple[str, int]]:
    """Refuses a check that left some of these questions out: they would pass as clean."""
    record, findings = FINDINGS.open(folder)
    checked = record.facts["questions"]
    for subject, asked in questions.items():
        count, keys = checked.get(subject, (0, None))
        if count < len(asked):
            raise InputError(
                f"--contamination {folder} checked {count} of the {len(asked)} questions of "
                f"{subject}. Run `nearfield contamination` on them all."
            )
        if count == len(asked) and keys != edition_of(asked):
            raise InputError(
                f"--contamination {folder} checked other {subject} questions than --data holds."
            )
    # A stored check may list passages that were only suspected.
    return {(row["subject"], row["index"]) for row in findings if row["kind"] != "suspected"}
