"""The decision of `filter`, from the verdicts on its parts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from ....storage.errors import InputError, warn_once
from ...corpus.documents import Documents
from ..step import Decision, Removals
from .account import REMOVED, Account
from .codes import CODES
from .condition import HOLDS, ConditionPiece
from .examples import shown
from .judging import REASONS, Judged, Plan
from .rules import CUTTING, LANGUAGE


def decision_of(plan: Plan, documents: Documents, judged: Sequence[Judged]) -> Decision:
    accounts = [Account(plan, *one) for one in zip(documents.parts, judged, strict=True)]
    _require_fields(plan, accounts)
    _warn_of_chats(accounts)
    removed, languages, unjudged, cut = (Counter[str]() for _ in range(4))
    cut_documents = cut_bytes = 0
    for one in accounts:
        reasons, cuts = one.verdict.reasons, one.cuts()
        removed += _counted(reasons[reasons > 0] - 1, list(REASONS))
        if plan.languages:
            languages += _counted(one.languages(reasons == REASONS[LANGUAGE.name]), CODES)
        unjudged += one.verdict.unjudged
        pairs = np.unique(cuts[:, 0] * len(CUTTING) + cuts[:, 3])
        cut += _counted(pairs % len(CUTTING), [rule.name for rule in CUTTING])
        cut_documents += len(np.unique(cuts[:, 0]))
        cut_bytes += int((cuts[:, 2] - cuts[:, 1]).sum())
    _warn_of_marks(plan, removed, len(documents))
    counts = dict(reasons=removed, removed_languages=languages, unjudged=unjudged, cut_reasons=cut)
    return Decision(
        kept=np.concatenate([one.verdict.reasons == 0 for one in accounts]),
        cuts=[one.measures for one in judged] if cut else (),
        removals=Removals(REMOVED, lambda: chain.from_iterable(one.tables() for one in accounts)),
        pieces=[name for names in judged for name in names if name],
        figures={name: _most_first(own) for name, own in counts.items()}
        | {"cut": cut_documents, "cut_bytes": cut_bytes},
        shown=shown(plan, documents, accounts, removed, cut),
    )


def _counted(places: np.ndarray, names: Sequence[str]) -> Counter[str]:
    return Counter(dict(zip(names, np.bincount(places).tolist(), strict=False)))


def _most_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda one: (-one[1], one[0])))


def _require_fields(plan: Plan, accounts: Sequence[Account]) -> None:
    """One source may lack a field, unless the condition would then take all of it."""
    if not plan.condition:
        return
    seen, passing = defaultdict[str, set[str]](set), set[str]()
    for one in (one for one in accounts if one.pieces.condition):
        piece = ConditionPiece(one.part.root, one.pieces.condition or "")
        seen[one.part.source] |= {*piece.seen}
        passing |= {one.part.source} if (piece.outcomes == HOLDS).any() else set()
    if unseen := set(plan.condition.uses).difference(*seen.values()):
        raise InputError(
            f"--where names the field {min(unseen)!r}, in which no record has a value. "
            "Check its spelling, or if it is meant as text, put it in single quotes."
        )
    for source in (source for source in seen if source not in passing):
        if unseen := set(plan.condition.uses) - seen[source]:
            raise InputError(
                f"No record of the source {source} has the field {min(unseen)!r}, so --where "
                "would remove all of it. Limit the step to the others with `sources`."
            )


def _warn_of_chats(accounts: Sequence[Account]) -> None:
    judged, removed = np.sum([one.verdict.joined for one in accounts], axis=0).tolist()
    if 2 * removed > judged:
        warn_once(
            f"The rules, which were made for web pages, removed {removed:,} of {judged:,} chats "
            "and records of several fields. Short turns, sums and code fail them: see the report."
        )


def _warn_of_marks(plan: Plan, removed: Counter[str], documents: int) -> None:
    count = removed["gopher.alphabetic_words"]
    if "gopher.count_marks" in plan.limits and 4 * count > documents:
        warn_once(
            f"gopher.alphabetic_words removed {count:,} of {documents:,} documents. As in FineWeb, "
            "it takes each punctuation mark for a word, which is hard on technical prose. "
            "To count only words, give --limits gopher.count_marks=off."
        )
