"""What an MMLU run found, as the terminal, the report and the Prefect UI all show it."""

from dataclasses import dataclass, field

from ...storage.errors import NearfieldError
from .statistics import Score


@dataclass(frozen=True, kw_only=True)
class MmluSummary:
    out: str
    model: str
    model_fingerprint: str
    precision: str
    protocol: str
    shots: int
    corpus_snapshot: str | None
    accuracy: float  # over all questions, so large subjects weigh more
    interval: tuple[float, float]
    correct: int
    questions: int
    asked: int  # by this run; the others were stored
    fewer_shots: int
    too_long: list[dict[str, str | int]]  # these and the unparsed count as wrong
    unparsed: int
    absent_letters: int
    categories: dict[str, Score]
    subcategories: dict[str, Score]
    subjects: dict[str, Score]
    clean: Score | None
    leaked: Score | None
    seconds: dict[str, float]
    report: str
    warnings: list[str] = field(default_factory=list)


class BelowMinimum(NearfieldError):
    """The run is complete and stored, and its accuracy is below `min_accuracy`."""

    def __init__(self, summary: MmluSummary, minimum: float) -> None:
        super().__init__(summary, minimum)
        self.summary = summary

    def __str__(self) -> str:
        return f"The accuracy is {self.summary.accuracy:.4f}, below --min-accuracy {self.args[1]}."


def at_least(summary: MmluSummary, minimum: float | None) -> MmluSummary:
    if minimum is not None and summary.accuracy < minimum:
        raise BelowMinimum(summary, minimum)
    return summary


def summary_rows(summary: MmluSummary) -> list[tuple[str, str]]:
    overall = Score(summary.accuracy, summary.interval, summary.correct, summary.questions)
    rows = [
        ("Model", f"{summary.model}, {summary.precision} precision"),
        ("Protocol", f"{summary.protocol}, {summary.shots}-shot"),
        ("Accuracy", str(overall)),
        *((name[0].upper() + name[1:], str(one)) for name, one in summary.categories.items()),
    ]
    if summary.clean or summary.leaked:
        rows += [("Clean", str(summary.clean or "none")), ("Leaked", str(summary.leaked or "none"))]
    if summary.corpus_snapshot:
        rows.append(("Passages", f"from snapshot {summary.corpus_snapshot}"))
    example = "such as {subject} {index}".format(**summary.too_long[0]) if summary.too_long else ""
    counts = [
        ("Fewer shots", summary.fewer_shots, "prompts, to fit"),
        ("Too long", len(summary.too_long), f"questions counted wrong, {example}"),
        ("Unparsed", summary.unparsed, "replies counted wrong"),
        ("Absent letters", summary.absent_letters, "not in the server's top lists"),
    ]
    return rows + [(name, f"{count:,} {what}") for name, count, what in counts if count]
