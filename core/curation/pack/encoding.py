"""Documents to tokens: plain texts between their start and end, and chats by the template."""

import json
import threading
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from ....storage.columns import as_ragged
from ....storage.errors import InputError, Unusable
from ....storage.hashing import file_checksum, fingerprint
from ....storage.ragged import Ragged
from ...compute.slicing import slices, take
from ...models.fingerprints import tokenizer_fingerprint
from ...models.locating import locate_tokenizer
from .conversations import conversation_of, has_turns, own_text
from .loading import has_template, load
from .settings import PackSettings
from .templates import Rendered, Template

_VERSION = 1  # in the names of pieces, so that none is reused under other rules
_loading = threading.Lock()


@dataclass(frozen=True)
class Encoding:
    """All that decides a document's tokens."""

    path: Path
    template: Path | None
    checksums: str  # of those two
    start_token: str | None
    end_token: str | None
    parse_special: bool
    chats: str

    @classmethod
    def of(cls, settings: PackSettings) -> Self:
        path = locate_tokenizer(settings.tokenizer).absolute()
        template = Path(settings.chat_template) if settings.chat_template else None
        if template and not template.is_file():
            raise InputError(f"--chat-template {template} is not a file.")
        more = [template, path / "chat_template.jinja", path / "config.json"]
        sums = [file_checksum(file) if file and file.is_file() else None for file in more]
        chosen = settings.start_token, settings.end_token, settings.parse_special, settings.chats
        return cls(path, template, fingerprint(tokenizer_fingerprint(path), sums), *chosen)

    @property
    def fingerprint(self) -> str:
        chosen = self.start_token, self.end_token, self.parse_special, self.chats
        return fingerprint(_VERSION, self.checksums, chosen)

    def encoder(self) -> "Encoder":
        """One for all the parts that a process reads, which keeps the words that it has met."""
        with _loading:
            return _encoder(self)


class Encoded(NamedTuple):
    tokens: Ragged  # a document that is empty, or unfit, has none
    mask: np.ndarray | None = None  # for the loss, if any is a chat
    chats: int = 0
    unfit: dict[int, str] = {}  # why the template cannot take these rows


class Encoder:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        loaded = load(encoding.path, special_as_text=not encoding.parse_special)
        self._tokenizer, self.start, self._special, self._backend = loaded
        if name := encoding.start_token:
            self.start = None if name == "none" else self._id_of(name, "--start-token")
        self.end = self._end()
        self.pad = self.end if self._tokenizer.pad is None else self._tokenizer.pad
        self.vocabulary_size = self._tokenizer.vocabulary_size
        self.dtype = np.dtype(np.uint16 if self.vocabulary_size <= 1 << 16 else np.int32)
        self._has_template = bool(encoding.template) or has_template(encoding.path)
        if encoding.template:
            _ = self._template  # for its errors

    def _end(self) -> int:
        if name := self._encoding.end_token:
            return self._id_of(name, "--end-token")
        if self._tokenizer.end_of_document is None:
            raise InputError(
                f"--tokenizer {self._encoding.path} names no end-of-sequence token. "
                f"Choose one with --end-token.{self._choices()}"
            )
        return self._tokenizer.end_of_document

    def _id_of(self, token: str, flag: str) -> int:
        if (found := self._tokenizer.id_of(token)) is None:
            raise InputError(f"{flag} {token} is not in the vocabulary.{self._choices()}")
        return found

    def _choices(self) -> str:
        return f" Its special tokens include {' '.join(self._special[:8])}" * bool(self._special)

    @cached_property
    def _template(self) -> Template:
        path, file = self._encoding.path, self._encoding.template
        if self._backend is None:
            raise InputError(f"Chats need a tokenizer.json, which {path} lacks. Try --chats text.")
        return Template(path, file, self._backend, self.end, self._encoding.parse_special)

    def plain(self, texts: Ragged) -> Ragged:
        ids = self._tokenizer.encode_bytes(texts)
        head, tail = np.array([] if self.start is None else [self.start]), np.array([self.end])
        has_any = ids.lengths > 0
        whole = slices(ids.values, ids.offsets[:-1][has_any], ids.offsets[1:][has_any], head, tail)
        return Ragged.of_lengths(whole.values, (ids.lengths + len(head) + 1) * has_any)

    def records(self, batch: pa.RecordBatch, is_named: bool) -> Encoded:
        """`is_named`: the user chose the fields."""
        texts = as_ragged(batch["text"])
        if batch["own_bytes"].null_count < len(batch):
            own = batch["own_bytes"].fill_null(-1).to_numpy()
            stops = np.where(own < 0, texts.offsets[1:], texts.offsets[:-1] + own)
            texts = slices(texts.values, texts.offsets[:-1], stops)
        if batch["made_of"].null_count == len(batch):
            return Encoded(self.plain(texts))
        # The fields are as they were read, so they still have any passage that a step has cut.
        each = zip(batch["made_of"].to_pylist(), batch["is_cut"].to_pylist(), strict=True)
        fields = [json.loads(made) if made and not is_cut else None for made, is_cut in each]
        return self._with_fields(texts.strings(), fields, is_named)

    def _with_fields(self, texts: list[str], fields: list[dict | None], is_named: bool) -> Encoded:
        chats: dict[int, Rendered] = {}
        unfit = {}
        for row, record in ((row, one) for row, one in enumerate(fields) if one and texts[row]):
            try:
                if rendered := self._rendered(record, is_named):
                    chats[row], texts[row] = rendered, ""
                elif not is_named:
                    texts[row] = own_text(record) or texts[row]
            except Unusable as error:
                unfit[row], texts[row] = str(error), ""
        plain = self.plain(Ragged.of_strings(texts))
        if not chats:
            return Encoded(plain, unfit=unfit)
        ids, learnt = self._template.encode(list(chats.values()))
        both, rows = Ragged.joined([plain, ids]), np.arange(len(texts))
        rows[list(chats)] = len(texts) + np.arange(len(chats))
        mask = Ragged(np.r_[np.ones(len(plain.values), bool), learnt].view(np.uint8), both.offsets)
        return Encoded(take(both, rows), take(mask, rows).values, len(chats), unfit)

    def _rendered(self, record: dict, is_named: bool) -> Rendered | None:
        if self._encoding.chats == "text":
            return None
        if not self._has_template:
            if has_turns(record) and (is_named or not own_text(record)):
                raise InputError(
                    "The input has chats, and the tokenizer has no chat template. Name one that "
                    "has, or give --chat-template FILE, or take them as text with --chats text."
                )
            return None
        if not (conversation := conversation_of(record, is_named)):
            return None
        with _loading:
            template = self._template
        return template.render(conversation)


_encoder = lru_cache(maxsize=1)(Encoder)
