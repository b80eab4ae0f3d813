"""The choice: take the documents in turn, and drop one that is a copy of a kept one."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...storage.arrays import spans
from ...storage.curation.pieces import CountPiece, DecisionPiece, GramPiece, LinkPiece
from ...storage.hashing import array_fingerprint, fingerprint
from ...storage.mapping import map_array
from ...storage.progress import Advance
from ..compute.bundles import Bundle
from ..compute.compiled import kernel
from ..compute.helpers import helper
from ..compute.mapped_rows import Spread, row_of, zeros_within
from ..corpus.documents import StoredPart
from ..job.crew import Crew
from . import paraphrases
from .counting import saved
from .grams import needed, store_grams
from .pairs import APART, Compared, compared, rule_for, side, verdict_on
from .paraphrases import Meanings
from .passages import NOTHING, UNIQUE, means_little
from .sharing import LISTED, PROBES, Sharing, link_documents

KEPT, COPY, PARAPHRASE = range(3)
_TRIES = 32  # in each of two rankings of a document's candidates
_REFUSALS = 6  # by holders that have most of its grams, after which the others will not do either
_MISSED_BY_CHANCE = 1e-4  # of copies that are just at the threshold
_BLOCK_DOCUMENTS = 1 << 14


@dataclass(frozen=True)
class Rule:
    threshold: float
    own: int  # documents. Later ones are another corpus's, and all stay
    map_folder: Path | None = None  # with `cosine`, for paraphrases
    cosine: float | None = None
    snapshot: str | None = None


@dataclass(frozen=True)
class Choice:
    grams: list[GramPiece]
    counts: CountPiece
    decision: DecisionPiece
    pieces: list[str]  # that are worth keeping


class _Search(Bundle):
    links: Spread
    probes: np.ndarray
    rare: np.ndarray
    lists: np.ndarray
    votes: np.ndarray  # for each document: from lists that name all holders, and from all
    heads: np.ndarray  # for the first of some twins, the kept document that stands for them
    candidates: np.ndarray
    least_votes: int


class _Decided(Bundle):
    reasons: np.ndarray
    matches: np.ndarray
    scores: np.ndarray
    spared: np.ndarray


def choose(
    parts: Sequence[StoredPart], rule: Rule, ranks: np.ndarray | None, memory: int, crew: Crew
) -> Choice:
    """`ranks` are rows of keys for the corpus's own documents, the last of which counts most."""
    grams = store_grams(root := parts[0].root, parts, crew)
    links, counts = sharing = link_documents(root, grams, memory, crew)
    ranked = None if ranks is None else array_fingerprint(ranks)
    shaping = rule.own, rule.threshold, rule.snapshot, rule.cosine
    name = fingerprint(links[0].name, *shaping, ranked, _TRIES)
    if not (piece := DecisionPiece.named(root, name)).is_intact():
        order = saved(root, _in_turn(grams, rule.own, ranks))
        asked = {"over": [piece], "total": len(map_array(order)), "unit": "documents"}
        crew.each("choose", _decide, parts, grams, sharing, rule, order, memory, **asked)
    names = [one.name for one in (*grams, *links, counts, piece)]
    return Choice(grams, counts, DecisionPiece(root, piece.name), names)


def heads_of(decision: DecisionPiece) -> np.ndarray:
    """For each document the kept one that stands for it, which may be itself."""
    reasons = decision.reasons
    return np.where(reasons == KEPT, np.arange(len(reasons), dtype=np.int32), decision.matches)


def _in_turn(grams: Sequence[GramPiece], own: int, ranks: np.ndarray | None) -> np.ndarray:
    """The other corpus first. Then by highest rank, then longest, then earliest."""
    shorter = -np.concatenate([piece.characters for piece in grams])
    order = np.lexsort([shorter[:own]] + ([] if ranks is None else [*-ranks]))  # NaN sorts last
    return np.r_[own + np.argsort(shorter[own:], kind="stable"), order].astype(np.int32)


def _decide(
    parts: Sequence[StoredPart],
    grams: Sequence[GramPiece],
    sharing: Sharing,
    rule: Rule,
    turns: Path,
    memory: int,
    piece: DecisionPiece,
    advance: Advance,
) -> None:
    count = len(order := map_array(turns))
    with (
        _room(sharing.links, rule.threshold, count, memory) as (search, decided),
        compared(parts, grams, sharing.counts, rule.threshold) as corpus,
        paraphrases.meanings(rule.map_folder, rule.cosine, count) as meanings,
    ):
        for block in spans(count, _BLOCK_DOCUMENTS):
            _take(order[block], rule.own, corpus, rule_for(corpus), search, meanings, decided)
            advance(block.stop - block.start)
    places = np.empty(count, np.int32)
    places[order] = np.arange(count, dtype=np.int32)
    piece.write(**decided.members(), turns=places)


@contextmanager
def _room(
    links: Sequence[LinkPiece], threshold: float, count: int, memory: int
) -> Iterator[tuple[_Search, _Decided]]:
    mapped = [(one.links, one.offsets) for one in links]
    search = _Search(
        Spread.of(mapped),
        np.concatenate([one.probes for one in links]),
        np.concatenate([one.rare for one in links]),
        zeros_within(memory, links[0].root, links[0].cells, np.int32),
        np.zeros((count, 2), np.uint8),
        np.full(count, -1, np.int32),
        np.empty(2 * PROBES * LISTED, np.int32),
        _least_votes(threshold),
    )
    matches = np.full(count, -1, np.int32)
    yield (
        search,
        _Decided(np.zeros(count, np.uint8), matches, np.zeros(count), np.zeros(count, bool)),
    )


def copies_among(
    documents: np.ndarray, holders: np.ndarray, corpus: Compared, sharing: Sharing, memory: int
) -> np.ndarray:
    """Marks those of the `documents` that are a copy of one of the `holders`."""
    count, rule = len(corpus.twins), rule_for(corpus)
    with _room(sharing.links, corpus.judge.threshold, count, memory) as (search, decided):
        _take(
            holders, 0, corpus, rule, search, None, decided
        )  # as another corpus, so all are listed
        _mark(documents, corpus, rule, search, decided)
    return decided.reasons > 0


def _least_votes(threshold: float) -> int:
    """How many of a long document's probes a holder of that share all but surely has."""
    chance = 0.0
    for votes in range(PROBES + 1):
        failures = (1 - threshold) ** (PROBES - votes)
        chance += math.comb(PROBES, votes) * threshold**votes * failures
        if chance > _MISSED_BY_CHANCE:
            return votes
    return PROBES


@kernel
def _take(
    documents: np.ndarray,
    own: int,
    corpus: Compared,
    rule: Any,
    search: _Search,
    meanings: Meanings | None,
    decided: _Decided,
) -> None:
    lists, heads = search.lists, search.heads
    for document in documents:
        twin: Any = corpus.twins[document]
        head = heads[twin]
        if document < own and _is_copy(document, head, corpus, rule, search, decided):
            decided.reasons[document], decided.spared[document] = COPY, False
            heads[twin] = decided.matches[document] if head < 0 else head
            continue
        if meanings is not None:
            match, cosine = (
                paraphrases.kept_match(meanings, document) if document < own else (-1, 0.0)
            )
            if match >= 0 and not means_little(corpus.judge, side(corpus, document).text):
                decided.reasons[document], decided.spared[document] = PARAPHRASE, False
                decided.matches[document], decided.scores[document] = match, cosine
                continue
            paraphrases.keep(meanings, document)
        if head < 0 or corpus.twins[head] != twin:  # the lists have room for one of the twins
            heads[twin] = document
            for start in row_of(search.links, twin)[search.rare[twin] :]:
                if lists[start] < LISTED:
                    lists[start + 1 + lists[start]] = document
                lists[start] += 1


@kernel
def _mark(
    documents: np.ndarray, corpus: Compared, rule: Any, search: _Search, out: _Decided
) -> None:
    for document in documents:
        twin = search.heads[corpus.twins[document]]
        out.reasons[document] = _is_copy(document, twin, corpus, rule, search, out)


@helper
def _is_copy(
    document: int, head: int, corpus: Compared, rule: Any, search: _Search, out: _Decided
) -> bool:
    """`head` stands for a twin of the document, and is tried before any search."""
    size, candidates, votes = corpus.grams.lengths[document], search.candidates, search.votes
    least = needed(size, corpus.judge.threshold) if size <= PROBES else search.least_votes
    twin, holder, verdict, likely, refusals = corpus.twins[document], head, APART, 0, 0
    for attempt in range(-1 if head >= 0 else 0, 2 * _TRIES):
        if attempt == 0:
            probes = row_of(search.links, twin)[: search.probes[twin]]
            likely = _candidates(probes, search, least)
        if attempt == likely:
            break
        if attempt >= 0:
            holder = _take_best(candidates[attempt:likely], votes, attempt % 2)
        verdict, share = verdict_on(corpus, rule, document, holder)
        if verdict == NOTHING or (
            not refusals and (verdict != APART or share > out.scores[document])
        ):
            out.matches[document], out.scores[document] = holder, share
        refusals += verdict != APART
        if verdict == NOTHING or (verdict == UNIQUE and attempt >= 0) or refusals == _REFUSALS:
            break
    out.spared[document] = refusals > 0
    for holder in candidates[:likely]:
        votes[holder, 0] = votes[holder, 1] = 0
    return verdict == NOTHING


@helper
def _take_best(candidates: np.ndarray, votes: np.ndarray, ranking: int) -> int:
    """It becomes the first."""
    best = 0
    for place in range(1, len(candidates)):
        if votes[candidates[place], ranking] > votes[candidates[best], ranking]:
            best = place
    candidates[0], candidates[best] = candidates[best], candidates[0]
    return candidates[0]


@helper
def _candidates(probes: np.ndarray, search: _Search, least: int) -> int:
    """Gathers those that may have so many of the probes, and returns their number."""
    lists, votes, candidates = search.lists, search.votes, search.candidates
    count = overflowing = likely = 0
    for start in probes:
        is_whole = lists[start] <= LISTED
        overflowing += not is_whole
        for holder in lists[start + 1 : start + 1 + min(lists[start], LISTED)]:
            if not votes[holder, 1]:
                candidates[count] = holder
                count += 1
            votes[holder, 0] += is_whole
            votes[holder, 1] += 1
    # Where a list overflows, anyone may be among the holders that it leaves out.
    for holder in candidates[:count]:
        if votes[holder, 0] + overflowing >= least:
            candidates[likely] = holder
            likely += 1
        else:
            votes[holder, 0] = votes[holder, 1] = 0
    return likely
