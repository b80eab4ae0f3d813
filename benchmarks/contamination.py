"""Plant 200 of MMLU's questions in the PEP corpus, and look for all 14,042."""

import random
import textwrap

from support.common import (
    data_file,
    nearfield,
    pep_documents,
    print_table,
    print_target,
    save_quick_embedder,
    workspace,
    write_corpus,
)

from nearfield.core.evaluation.benchmark import read_benchmark
from nearfield.storage.evaluation.questions import Question

DATA = data_file("", "mmlu")
PLANTED = 200
FORMS = {
    "verbatim": lambda q: "{}\nA. {}\nB. {}\nC. {}\nD. {}".format(q.text, *q.choices),
    "capitals, wide spacing": lambda q: "  ".join(" ".join([q.text, *q.choices]).upper().split()),
    "other labels, wrapped": lambda q: textwrap.fill(
        "Q: {} (1) {} (2) {} (3) {} (4) {}".format(q.text, *q.choices), 30
    ),
    "lower-case Markdown": lambda q: "\n* ".join([f"**{q.text}**", *q.choices]).lower(),
}


def plant(questions: list[Question], documents: list[dict[str, str]]) -> dict[Question, list[str]]:
    """Each planted question's form and document."""
    rng, places = random.Random(0), {}
    chosen = zip(rng.sample(questions, PLANTED), rng.sample(documents, PLANTED), strict=True)
    for number, (question, document) in enumerate(chosen):
        form, text = list(FORMS)[number % len(FORMS)], document["text"]
        cut = text.find(" ", rng.randrange(len(text)))
        document["text"] = f"{text[:cut]} {FORMS[form](question)} {text[cut:]}"
        places[question] = [form, str(document["id"])]
    return places


def main() -> None:
    questions = [question for asked in read_benchmark(DATA).test.values() for question in asked]
    documents = pep_documents()
    planted = plant(questions, documents)
    with workspace() as folder:
        write_corpus(folder / "peps.jsonl", documents)
        save_quick_embedder(folder / "model")
        index = folder / "index"
        nearfield("index", folder / "peps.jsonl", "--out", index, "--model", folder / "model")
        summary = nearfield("contamination", index, "--data", DATA, "--out", folder / "leaks")
    leaked = {(one["subject"], one["index"]): one["document_id"] for one in summary["leaked"]}
    found = [
        form for q, (form, place) in planted.items() if leaked.get((q.subject, q.index)) == place
    ]
    print_table(["Form", "Found"], ((form, found.count(form)) for form in FORMS))
    others = [q for q in questions if q not in planted and (q.subject, q.index) in leaked]
    texts = {(question.text, question.choices) for question in planted}
    twins = sum((question.text, question.choices) in texts for question in others)
    print(f"{len(others)} others flagged, of which {twins} repeat a planted question exactly.")
    print(f"Finding copies took {summary['seconds']['copies']:.1f} s.")
    print_target("share of the planted found", len(found) / PLANTED, 0.99)
    rest = len(questions) - PLANTED
    print_target("share of the rest flagged", len(others) / rest, 0.001, at_most=True)


if __name__ == "__main__":
    main()
