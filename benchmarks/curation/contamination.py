"""Plant 200 of MMLU's questions in the PEP corpus, and look for all 14,042."""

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
from support.planted_questions import FORMS, plant

from nearfield.core.benchmarks.items.mmlu import read_benchmark

DATA = data_file("", "mmlu")
PLANTED = 200


def main() -> None:
    questions = [question for asked in read_benchmark(DATA).test.values() for question in asked]
    documents = pep_documents()
    planted = plant(questions, documents, PLANTED)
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
