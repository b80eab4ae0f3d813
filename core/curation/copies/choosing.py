"""The rule: take the documents in turn, and drop one that a kept one contains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....storage.arrays import save_array, spans
from ....storage.curation.pieces import DecisionPiece, GramPiece, LinkPiece
from ....storage.folder.pieces import scratch_path
from ....storage.hashing import array_fingerprint, fingerprint
from ....storage.mapping import map_array
from ....storage.progress import Advance
from ...crew import Crew
from ..kernels import Spread, compiled, row_of, zeros_within
from . import paraphrases
from .grams import contained, needed
from .paraphrases import Meanings
from .sharing import LISTED, PROBES, link_documents

KEPT, COPY, PARAPHRASE = range(3)
_TRIES = 32  # in each of two rankings of a document's candidates
_MISSED_BY_CHANCE = 1e-4  # of copies that are just at the threshold
_BLOCK_DOCUMENTS = 1 << 14


@dataclass(frozen=True)
class Rule:
    threshold: float
    own_pieces: int  # the documents of later ones are another corpus's, and all stay
    map_folder: Path | None = None  # with `cosine`, for paraphrases
    cosine: float | None = None
    snapshot: str | None = None


class _Corpus(NamedTuple):
    grams: Spread
    links: Spread
    probes: np.ndarray
    own: int  # documents


class _State(NamedTuple):
    lists: np.ndarray
    votes: np.ndarray  # for each document: from lists that name all holders, and from all
    reasons: np.ndarray
    matches: np.ndarray
    scores: np.ndarray


def choose(
    root: Path,
    grams: Sequence[GramPiece],
    rule: Rule,
    ranks: np.ndarray | None,
    memory: int,
    crew: Crew,
) -> tuple[DecisionPiece, list[str]]:
    """`ranks` are those of the corpus's own documents. Also returns the pieces to keep."""
    links = link_documents(root, grams, rule.own_pieces, memory, crew)
    ranked = None if ranks is None else array_fingerprint(ranks)
    name = fingerprint(links[0].name, rule.threshold, ranked, rule.snapshot, rule.cosine, _TRIES)
    if not (piece := DecisionPiece.named(root, name)).is_intact():
        save_array(order := scratch_path(root, ".npy"), _in_turn(grams, rule.own_pieces, ranks))
        asked = {"over": [piece], "total": len(map_array(order)), "unit": "documents"}
        crew.each("choose", _decide, grams, links, rule, order, memory, **asked)
    return DecisionPiece(root, piece.name), [one.name for one in (*grams, *links, piece)]


def heads_of(decision: DecisionPiece) -> np.ndarray:
    """For each document the kept one that stands for it, which may be itself."""
    reasons = decision.reasons
    return np.where(reasons == KEPT, np.arange(len(reasons), dtype=np.int32), decision.matches)


def _in_turn(grams: Sequence[GramPiece], own_pieces: int, ranks: np.ndarray | None) -> np.ndarray:
    """The other corpus first. Then by highest rank, then longest, then earliest."""
    shorter = -np.concatenate([piece.characters for piece in grams])
    own = sum(len(piece.characters) for piece in grams[:own_pieces])
    order = np.lexsort([shorter[:own]] + ([] if ranks is None else [*-ranks]))  # NaN sorts last
    return np.r_[own + np.argsort(shorter[own:], kind="stable"), order].astype(np.int32)


def _decide(
    grams: Sequence[GramPiece],
    links: Sequence[LinkPiece],
    rule: Rule,
    turns: Path,
    memory: int,
    piece: DecisionPiece,
    advance: Advance,
) -> None:
    order = map_array(turns)
    mapped = [(p.grams, p.offsets) for p in grams], [(p.links, p.offsets) for p in links]
    own = sum(len(one.characters) for one in grams[: rule.own_pieces])
    probes = np.concatenate([one.probes for one in links])
    corpus = _Corpus(Spread.of(mapped[0]), Spread.of(mapped[1]), probes, own)
    state = _State(
        zeros_within(memory, piece.root, links[0].cells, np.int32),
        np.zeros((len(order), 2), np.uint8),
        np.zeros(len(order), np.uint8),
        np.full(len(order), -1, np.int32),
        np.zeros(len(order)),
    )
    least_votes = _least_votes(rule.threshold)
    with paraphrases.meanings(rule.map_folder, rule.cosine, len(order)) as meanings:
        for block in spans(len(order), _BLOCK_DOCUMENTS):
            _take(order[block], corpus, state, meanings, rule.threshold, least_votes)
            advance(block.stop - block.start)
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    piece.write(reasons=state.reasons, matches=state.matches, scores=state.scores, turns=places)


def _least_votes(threshold: float) -> int:
    """How many of a long document's probes a holder of that share all but surely has."""
    chance = 0.0
    for votes in range(PROBES + 1):
        failures = (1 - threshold) ** (PROBES - votes)
        chance += math.comb(PROBES, votes) * threshold**votes * failures
        if chance > _MISSED_BY_CHANCE:
            return votes
    return PROBES


@compiled
def _take(
    documents: np.ndarray,
    corpus: _Corpus,
    state: _State,
    meanings: Meanings,
    threshold: float,
    least_votes: int,
) -> None:
    candidates, lists = np.empty(PROBES * LISTED, np.int32), state.lists
    for document in documents:
        if document < corpus.own:
            if _is_copy(document, corpus, state, threshold, least_votes, candidates):
                state.reasons[document] = COPY
                continue
            match, cosine = paraphrases.kept_match(meanings, document)
            if match >= 0:
                state.reasons[document] = PARAPHRASE
                state.matches[document], state.scores[document] = match, cosine
                continue
        paraphrases.keep(meanings, document)
        for start in row_of(corpus.links, document, np.int64):
            if lists[start] < LISTED:
                lists[start + 1 + lists[start]] = document
            lists[start] += 1


@compiled
def _is_copy(
    document: int,
    corpus: _Corpus,
    state: _State,
    threshold: float,
    least_votes: int,
    candidates: np.ndarray,
) -> bool:
    grams, lists, votes = row_of(corpus.grams, document, np.uint64), state.lists, state.votes
    least = needed(len(grams), threshold) if len(grams) <= PROBES else least_votes
    count = overflowing = 0
    for start in row_of(corpus.links, document, np.int64)[: corpus.probes[document]]:
        is_whole = lists[start] <= LISTED
        overflowing += not is_whole
        for holder in lists[start + 1 : start + 1 + min(lists[start], LISTED)]:
            if not votes[holder, 1]:
                candidates[count] = holder
                count += 1
            votes[holder, 0] += is_whole
            votes[holder, 1] += 1
    # Where a list overflows, anyone may be among the holders that it leaves out.
    likely = 0
    for holder in candidates[:count]:
        if votes[holder, 0] + overflowing >= least:
            candidates[likely] = holder
            likely += 1
        else:
            votes[holder] = 0
    found = False
    for attempt in range(min(2 * _TRIES, likely)):
        ranking, best = 1 - attempt % 2, attempt
        for place in range(attempt + 1, likely):
            if votes[candidates[place], ranking] > votes[candidates[best], ranking]:
                best = place
        holder = candidates[best]
        candidates[best], candidates[attempt] = candidates[attempt], holder
        share = contained(grams, row_of(corpus.grams, holder, np.uint64), threshold, True)
        if share > state.scores[document]:
            state.matches[document], state.scores[document] = holder, share
        if share >= threshold:
            found = True
            break
    for holder in candidates[:likely]:
        votes[holder] = 0
    return found
