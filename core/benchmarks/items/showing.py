"""An item as it was understood, for a summary or a report."""

from ....storage.evaluation.questions import Question, letter_of

_SHOWN_CONTEXT, _SHOWN_PART = 200, 60  # characters


def as_text(item: Question) -> str:
    context = "[…] " * (len(item.context) > _SHOWN_CONTEXT) + item.context[-_SHOWN_CONTEXT:]
    choices = (f"{letter_of(place)}. {choice}" for place, choice in enumerate(item.choices))
    answer = item.label or "".join(item.answers[:1])
    return "\n".join(filter(None, [context, item.text, *choices, answer and f"Answer: {answer}"]))


def in_one_line(item: Question) -> str:
    def short(text: str) -> str:
        text = " ".join(text.split())
        return f"“{text[:_SHOWN_PART]}{'…' * (len(text) > _SHOWN_PART)}”"

    parts = [f"context {short(item.context)}"] * bool(item.context) + [
        f"question {short(item.text)}"
    ]
    parts += [f"{len(item.choices)} choices"] * bool(item.choices)
    if right := [*(item.right_choices if item.label else ()), *item.answers]:
        parts.append(f"answer {short(right[0])}" + f" in {len(right)} forms" * (len(right) > 1))
    return ", ".join(parts)
