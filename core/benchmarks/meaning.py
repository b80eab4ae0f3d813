"""A model's opinion of the passages that words leave in doubt. Only those are embedded."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...storage.evaluation.questions import Question
from ...storage.ragged import Ragged
from .finder import COPY, Leak
from .settings import LeakSettings

if TYPE_CHECKING:  # PyTorch, which a run without a model does without
    from ..embed.embedding import Embedding


def judge_for(settings: LeakSettings, devices: str, items: Sequence[Question]) -> "Embedding":
    from ..compute.device_names import resolve_devices
    from ..embed.embedding import resolve_embedding
    from ..embed.loaded import load_encoder
    from ..embed.scripts import check_scripts

    device = resolve_devices(devices)[0]
    embedding = resolve_embedding(
        settings.model, None, "float32", device, settings.trust_remote_code
    )
    check_scripts([one.text for one in items], load_encoder(embedding).model, not settings.model)
    return embedding


def with_cosines(judge: "Embedding", leaks: list[Leak], items: Sequence[Question]) -> list[Leak]:
    from ..embed.loaded import load_encoder

    doubted = [n for n, one in enumerate(leaks) if one.kind != COPY and one.margin < 0]
    if not doubted:
        return leaks
    asked = (items[leaks[n].item] for n in doubted)
    texts = [leaks[n].passage for n in doubted] + ["\n".join([q.text, *q.choices]) for q in asked]
    distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
    vectors = load_encoder(judge).encode_or_warn([Ragged.of_strings(distinct)])
    passages, questions = np.split(
        vectors[[distinct[text] for text in texts]].astype(np.float32), 2
    )
    cosines = dict(zip(doubted, (passages * questions).sum(axis=1).tolist(), strict=True))
    return [one._replace(cosine=cosines.get(n)) for n, one in enumerate(leaks)]
