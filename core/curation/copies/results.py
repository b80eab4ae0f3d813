"""What `dedup` publishes: the list of removals, the summary and the report's examples."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa

from ....storage.arrays import spans
from ....storage.corpus.result import open_result
from ....storage.curation.pieces import RecallPiece
from ...retrieval.summary import Summary
from ..publishing import Publication
from ..report import EXAMPLES, EXCERPT_CHARACTERS, Example, Marked, Section
from ..settings import DedupSettings
from ..summary import DedupSummary
from .choosing import COPY, KEPT, PARAPHRASE
from .dedup import Copies, measured_shares, pair_blocks
from .exact import shared_words
from .recall import recall_of

_REASONS = "copy", "paraphrase", "copy of another corpus", "paraphrase of another corpus"
_BLOCK_ROWS = 1 << 16
_LEAD_BYTES = 120
_REMOVED = pa.schema(
    {
        "document_id": pa.string(),
        "reason": pa.string(),
        "matched": pa.string(),
        "share": pa.float64(),
        "cosine": pa.float64(),
        "file": pa.string(),
        "line": pa.int64(),
        "matched_file": pa.string(),
        "matched_line": pa.int64(),
    }
)


def publish_dedup(
    publication: Publication,
    settings: DedupSettings,
    copies: Copies,
    checked: RecallPiece,
    mapped: Summary | None,
) -> tuple[DedupSummary, str]:
    reasons, kept = copies.decision.reasons, int(copies.kept.sum())
    counts = np.bincount(_reason_numbers(copies, np.flatnonzero(reasons))).tolist()
    recall = recall_of(int((reasons == COPY).sum()), kept, checked.sampled, checked.missed)
    summary = DedupSummary(
        **publication.publish([*copies.pieces, checked.name], (_REMOVED, _removals(copies))),
        kept=kept,
        reasons={reason: count for reason, count in zip(_REASONS, counts, strict=False) if count},
        unranked=copies.unranked,
        empty_documents=sum(p.blank for p in copies.documents.parts if p.first < copies.own),
        recall=recall.value,
        recall_interval=(recall.low, recall.high),
        recall_documents=checked.sampled,
        map_recall=mapped and mapped.recall,
        example=_first_removal(copies),
    )
    sections = [*_copy_sections(copies, settings.threshold)]
    if mapped and settings.semantic:
        sections += _paraphrase_sections(copies, Path(mapped.out), settings.semantic)
    return summary, publication.report(summary, sections)


def _first_removal(copies: Copies) -> str | None:
    for table in filter(len, _removals(copies)):
        [row] = table.slice(0, 1).to_pylist()
        one, other = (f"{row[name]!r:.80}" for name in ("document_id", "matched"))
        if row["cosine"] is not None:
            return f"{one} has a cosine of {row['cosine']:.3f} with {other}"
        return f"{row['share']:.0%} of {one} is in {other}"
    return None


def _reason_numbers(copies: Copies, removed: np.ndarray) -> np.ndarray:
    decision = copies.decision
    return decision.reasons[removed] - 1 + 2 * (decision.matches[removed] >= copies.own)


def _removals(copies: Copies) -> Iterator[pa.Table]:
    decision, stored = copies.decision, copies.documents
    everything = np.flatnonzero(decision.reasons)
    for removed in (everything[block] for block in spans(len(everything), _BLOCK_ROWS)):
        holders, scores = decision.matches[removed], decision.scores[removed]
        shares, by_words = scores.copy(), decision.reasons[removed] == COPY
        if len(others := np.flatnonzero(~by_words)):
            for block in pair_blocks(copies.grams, removed[others], holders[others]):
                pairs = removed[others[block]], holders[others[block]]
                shares[others[block]] = measured_shares(stored, *pairs)
        names = "matched", "matched_file", "matched_line"
        yield pa.table(
            stored.described(removed)
            | dict(zip(names, stored.described(holders).values(), strict=True))
            | {"reason": pa.array(_REASONS).take(_reason_numbers(copies, removed))}
            | {"share": shares, "cosine": pa.array(scores, mask=by_words)}
        )


def _copy_sections(copies: Copies, threshold: float) -> Iterator[Section]:
    reasons, matches, scores = (
        getattr(copies.decision, n) for n in ("reasons", "matches", "scores")
    )

    def examples(documents: np.ndarray, shares: np.ndarray) -> list[Example]:
        figures = (f"{int(1000 * share) / 10}% of its 5-grams are in the other" for share in shares)
        return list(map(partial(_example, copies), documents, matches[documents], figures))

    removed = _lowest(reasons == COPY, scores, EXAMPLES)
    note = f"The removals nearest to the threshold of {threshold}. Shared words are marked."
    yield Section("Removed", note, examples(removed, scores[removed]))
    # A kept document's share is only an estimate so far.
    kept = _lowest((reasons == KEPT) & (matches >= 0), -scores, 4 * EXAMPLES)
    shares = np.array([measured_shares(copies.documents, n, matches[n])[0] for n in kept[:, None]])
    nearest = np.argsort(-shares, kind="stable")[:EXAMPLES]
    note = "The kept documents that came nearest to it."
    yield Section("Kept", note, examples(kept[nearest], shares[nearest]))


def _paraphrase_sections(copies: Copies, folder: Path, least: float) -> Iterator[Section]:
    decision = copies.decision

    def examples(*columns: np.ndarray) -> list[Example]:
        rows = zip(*columns, strict=True)
        return [_example(copies, one, other, f"cosine {cosine:.3f}") for one, other, cosine in rows]

    removed = _lowest(decision.reasons == PARAPHRASE, decision.scores, EXAMPLES)
    shown = examples(removed, decision.matches[removed], decision.scores[removed])
    yield Section("Removed as paraphrases", f"Those nearest to the cosine {least}.", shown)
    with open_result(folder) as result:
        documents, cosines = result.corpus.chunk_documents, result.scores[:, 0]
        others, turns = documents[result.neighbors[:, 0]], decision.turns
        both_stay = (decision.reasons[documents] | decision.reasons[others]) == KEPT
        is_later = (turns[documents] > turns[others]) & (documents < copies.own)
        rows = _lowest(both_stay & is_later & np.isfinite(cosines), -cosines, EXAMPLES)
        shown = examples(documents[rows], others[rows], cosines[rows])
    yield Section("Kept, though near in meaning", "The nearest pairs that stay.", shown)


def _lowest(among: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    places = np.flatnonzero(among)
    return places[np.argsort(values[places], kind="stable")[:count]]


def _example(copies: Copies, document: int, other: int, figure: str) -> Example:
    stored = copies.documents
    text, theirs = (stored.text_of(one).encode() for one in (document, other))
    shown = _excerpt(text, theirs, theirs)
    anchor = "".join(stretch for stretch, _ in shown).encode()
    opposite = _excerpt(theirs, text, anchor)
    return Example(figure, stored.id_of(document), shown, stored.id_of(other), opposite)


def _excerpt(text: bytes, other: bytes, anchor: bytes) -> Marked:
    """From a little before the first words that it shares with `anchor`."""
    starts, _, marks = shared_words(text, anchor)
    first = int(starts[marks.argmax()]) - _LEAD_BYTES
    start = int(starts[np.searchsorted(starts, first)]) if first > 0 else 0
    starts, stops, marks = shared_words(text, other)
    window = text[start : start + 4 * EXCERPT_CHARACTERS].decode(errors="ignore")
    stop = start + len(window[:EXCERPT_CHARACTERS].encode())
    inside, stretches, place = np.flatnonzero((starts >= start) & (stops <= stop)), [], start
    for is_shared, run in groupby(inside.tolist(), lambda word: marks[word]):
        if is_shared:
            words = list(run)
            begin, end = max(starts[words[0]], place), stops[words[-1]]
            stretches += [(text[place:begin], False), (text[begin:end], True)]
            place = end
    stretches.append((text[place:stop] + " […]".encode() * (stop < len(text)), False))
    return [("[…] " * (start > 0), False), *((one.decode(), shared) for one, shared in stretches)]
