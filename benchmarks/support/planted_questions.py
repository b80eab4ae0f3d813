"""Questions planted in documents, in several forms."""

import random
import textwrap

from nearfield.storage.evaluation.questions import Question

FORMS = {
    "verbatim": lambda q: "{}\nA. {}\nB. {}\nC. {}\nD. {}".format(q.text, *q.choices),
    "capitals, wide spacing": lambda q: "  ".join(" ".join([q.text, *q.choices]).upper().split()),
    "other labels, wrapped": lambda q: textwrap.fill(
        "Q: {} (1) {} (2) {} (3) {} (4) {}".format(q.text, *q.choices), 30
    ),
    "lower-case Markdown": lambda q: "\n* ".join([f"**{q.text}**", *q.choices]).lower(),
}


def plant(
    questions: list[Question], documents: list[dict[str, str]], count: int
) -> dict[Question, list[str]]:
    """Each planted question's form and document."""
    rng, places = random.Random(0), {}
    chosen = zip(rng.sample(questions, count), rng.sample(documents, count), strict=True)
    for number, (question, document) in enumerate(chosen):
        form, text = list(FORMS)[number % len(FORMS)], document["text"]
        cut = text.find(" ", rng.randrange(len(text)))
        document["text"] = f"{text[:cut]} {FORMS[form](question)} {text[cut:]}"
        places[question] = [form, str(document["id"])]
    return places
