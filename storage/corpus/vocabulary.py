"""What stored tokens record of the tokenizer that made them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Vocabulary:
    size: int
    pad: int  # the tokenizer's own, or else the first free id, as NeMo would add it
    fingerprint: str  # of every token but the pad
