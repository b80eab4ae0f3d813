"""Answers from a Hugging Face model in this process."""

import math
from typing import Any

import numpy as np

from ....storage.errors import InputError
from ....storage.evaluation.questions import LETTERS
from ....storage.progress import Advance
from ..prompts import (
    DEFAULT_LENGTH,
    GENERATED_TOKENS,
    PROMPT_END,
    Answer,
    Item,
    Prompt,
    generated,
    likeliest,
    too_long,
)
from .batching import Network, Tokens
from .causal import CausalNetwork, common_length
from .encoder_decoder import EncoderDecoderNetwork


def network_of(model: Any) -> Network:
    return (EncoderDecoderNetwork if model.config.is_encoder_decoder else CausalNetwork)(model)


class LocalBackend:
    def __init__(
        self,
        network: Network,
        tokenizer: Any,
        protocol: str,
        max_length: int | None,
        choices: int = 4,
    ) -> None:
        """`choices` is the most that any question has."""
        model = network.model
        self._network = network
        self._tokenizer = tokenizer
        self._generates = protocol == "generate"
        self._causal = not model.config.is_encoder_decoder
        if len(tokenizer) > (known := model.get_input_embeddings().num_embeddings):
            raise InputError(
                f"The tokenizer has {len(tokenizer):,} tokens, and the model knows {known:,}. "
                "Name the --tokenizer that it was trained with."
            )
        self._letters = (
            [] if self._generates else [self._continuation(a) for a in LETTERS[:choices]]
        )
        tail = max(map(len, self._letters), default=GENERATED_TOKENS) - 1 if self._causal else 0
        positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self._max_length = min(max_length or DEFAULT_LENGTH, (positions or math.inf) - tail)

    def answer(self, items: list[Item], advance: Advance) -> list[Answer]:
        answers = list(map(too_long, items))
        fitted = self._fit(items)
        advance(len(items) - len(fitted))
        # Prompts with fewer shots would shorten the prefix that the others share.
        for shots in sorted({prompt.shots for prompt, _ in fitted.values()}):
            rows = [row for row, (prompt, _) in fitted.items() if prompt.shots == shots]
            tokens = [fitted[row][1] for row in rows]
            if self._generates:
                for row, reply in zip(rows, self._replies(tokens, advance), strict=True):
                    answers[row] = generated(items[row], fitted[row][0], reply)
            else:
                for row, values in zip(rows, self._letter_logprobs(tokens, advance), strict=True):
                    own = values[: len(items[row].question.choices)]
                    answers[row] = likeliest(fitted[row][0], own.tolist())
        return answers

    def _fit(self, items: list[Item]) -> dict[int, tuple[Prompt, Tokens]]:
        """Each item's longest prompt that fits, if one does."""
        fitted: dict[int, tuple[Prompt, Tokens]] = {}
        choices = [item.prompts() for item in items]
        waiting = list(range(len(items)))
        while trying := {row: prompt for row in waiting if (prompt := next(choices[row], None))}:
            encoded = self._encode([prompt.text for prompt in trying.values()])
            for (row, prompt), tokens in zip(trying.items(), encoded, strict=True):
                if len(tokens) <= self._max_length:
                    fitted[row] = prompt, tokens
            waiting = [row for row in trying if row not in fitted]
        return fitted

    def _encode(self, texts: list[str]) -> list[Tokens]:
        """Whole prompts: tokenising the shots and the question apart gives other tokens."""
        encoded = self._tokenizer(texts, return_attention_mask=False, verbose=False)["input_ids"]
        end = self._tokenizer.eos_token_id if self._causal else None
        return [tokens[:-1] if tokens[-1] == end else tokens for tokens in encoded]

    def _continuation(self, letter: str) -> Tokens:
        if not self._causal:
            return self._tokenizer.encode(f" {letter}", add_special_tokens=False)
        context, whole = self._encode([PROMPT_END, f"{PROMPT_END} {letter}"])
        if common_length([context, whole]) < len(context) or len(whole) == len(context):
            raise InputError(
                f'The tokenizer has no tokens of its own for " {letter}" after "Answer:", so the '
                "letters have no likelihood. Use --protocol generate."
            )
        return whole[len(context) :]

    def _letter_logprobs(self, prompts: list[Tokens], advance: Advance) -> np.ndarray:
        """One pass serves all letters that differ only in their last token, as most do."""
        watched = sorted({token for tokens in self._letters for token in tokens})
        stems = {tuple(tokens[:-1]) for tokens in self._letters}
        logprobs = np.zeros((len(prompts), len(self._letters)))
        for stem in stems:
            tails = [list(stem)] * len(prompts)
            read = self._network.read(prompts, tails, watched, lambda n: advance(n / len(stems)))
            for letter, tokens in enumerate(self._letters):
                if tuple(tokens[:-1]) == stem:
                    columns = [watched.index(token) for token in tokens]
                    logprobs[:, letter] = read.logprobs[:, range(len(tokens)), columns].sum(axis=1)
        return logprobs

    def _replies(self, prompts: list[Tokens], advance: Advance) -> list[str]:
        tails: list[Tokens] = [[] for _ in prompts]
        for _ in range(GENERATED_TOKENS):
            read = self._network.read(prompts, tails, [], lambda n: advance(n / GENERATED_TOKENS))
            tails = [[*tail, int(new)] for tail, new in zip(tails, read.likeliest, strict=True)]
        end = self._tokenizer.eos_token_id
        replies = [tail[: tail.index(end)] if end in tail else tail for tail in tails]
        return [self._tokenizer.decode(reply, skip_special_tokens=True) for reply in replies]
