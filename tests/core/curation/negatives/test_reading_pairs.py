import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ASKED = ["how do lists grow in size", "what is a frozen set", "why do strings never change"]
RIGHT = [
    "A list keeps spare room, and doubles it when that runs out.",
    "It is a set that cannot change, so it can be a key.",
    'The "value" of a string is fixed, which lets its hash be kept.',
]
WRONG = [f"This other passage tells of {one} and nothing more." for one in ("ints", "maps", "io")]
ROWS = list(zip(ASKED, RIGHT, WRONG, strict=True))
PAIRS = set(zip(ASKED, RIGHT, strict=True))
TITLED = {(query, f"Types {text}") for query, text in PAIRS}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def each(row):
    return lines(row(*one) for one in ROWS)


def labelled(yes, no, name="label", query="query"):
    rows = ((q, one, mark) for q, p, n in ROWS for one, mark in ((p, yes), (n, no)))
    return lines({query: q, "passage": p, name: mark} for q, p, mark in rows)


def tsv(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def run(curate, model, tmp_path, monkeypatch):
    def run(files, *flags):
        monkeypatch.chdir(tmp_path)
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            if isinstance(content, pa.Table):
                pq.write_table(content, name)
            else:
                (tmp_path / name).write_text(content)
        return curate("negatives", next(iter(files)), "--model", model, *flags)

    return run


def pairs_of(outcome):
    assert outcome.code == 0, outcome.err
    rows = pq.read_table(outcome.json["negatives_file"]).to_pylist()
    return {tuple(row.values())[:2] for row in rows}


def passage(text, **more):
    return {"title": "Types", "text": text, **more}


LAYOUTS = {
    "reversed": (each(lambda q, p, n: {"positive": p, "anchor": q}), "anchor positive"),
    "triplet": (
        each(lambda q, p, n: {"negative": n, "Query": q, "positive": p, "label": 7.5}),
        "Query positive",
    ),
    "answer": (each(lambda q, p, n: {"id": 1, "answer": p, "question": q}), "question answer"),
    "one name": (each(lambda q, p, n: {"passage": p, "frage": q}), "frage passage"),
    "no names": (each(lambda q, p, n: {"a": q, "b": p, "c": n}), "a b"),
    "after an id": (each(lambda q, p, n: {"id": "x", "title": q, "text": p}), "title text"),
    "dialogue": (each(lambda q, p, n: {"context": q, "response": p}), "context response"),
    "two by place": (
        each(lambda q, p, n: {"question": q, "answer": p, "context": n}),
        "question answer",
    ),
    "squad": (
        each(lambda q, p, n: {"title": "T", "context": p, "question": q, "answers": {"text": [n]}}),
        "question context",
    ),
    "flag": (
        each(lambda q, p, n: {"query": q, "pos": [p], "neg": [n], "pos_scores": [9.1]}),
        "query pos",
    ),
    "marco": (
        each(
            lambda q, p, n: {
                "answers": ["x"],
                "passages": {"is_selected": [0, 1], "passage_text": [n, p]},
                "query": q,
                "query_id": 5,
            }
        ),
        "query passages",
    ),
    "labeled list": (
        each(lambda q, p, n: {"query": q, "docs": [n, p], "labels": [0, 1]}),
        "query docs",
    ),
    "chat": (
        each(lambda q, p, n: {"prompt": q, "chosen": [{"role": "assistant", "content": p}]}),
        "prompt chosen",
    ),
    "0 and 1": (labelled(1, 0), "query passage"),
    "booleans": (labelled(True, False, "is_relevant"), "query passage"),
    "signs": (labelled("1.0", "-1", "score"), "query passage"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_fields_are_known_by_their_names(name, run):
    content, columns = LAYOUTS[name]
    outcome = run({"a.jsonl": content})
    assert pairs_of(outcome) == PAIRS
    assert (outcome.json["pairs"], outcome.json["columns"][:2]) == (3, columns.split())
    assert all(repr(column) in outcome.json["understood"] for column in columns.split())


@pytest.mark.parametrize("field", ["positive_passages", "positive_ctxs"])
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
def test_each_passage_of_a_list_is_a_pair(name, field, run):
    rows = [
        {"question": q, "answers": ["x"], field: [passage(p, score=1000), passage(n, score=8)]}
        for q, p, n in ROWS
    ]
    rows.append({"question": "none", "answers": [], field: []})
    forms = {"a.jsonl": lines(rows), "a.json": json.dumps(rows, indent=1)}
    files = {name: forms.get(name) or pa.Table.from_pylist(rows)}
    outcome = run(files | {"c.jsonl": lines(map(passage, RIGHT))}, "--corpus", "c.jsonl")
    assert pairs_of(outcome) == TITLED | {(q, f"Types {n}") for q, _, n in ROWS}
    counts = [outcome.json[one] for one in ("pairs", "empty_pairs", "passages")]
    assert counts == [7, 1, 6]  # the corpus has its titles too, so it adds nothing


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (labelled(3, 1, "score"), ["--min-label", 2]),
        (labelled(0.9, 0.2, "score"), ["--min-label", 0.5]),
        (labelled("E", "I"), ["--positive-label", "E"]),
        (labelled(0, 1, query="premise"), ["--positive-label", 0]),
        (each(lambda q, p, n: {"query": q, "answer": p, "score": 17}), ["--label-field", "none"]),
    ],
)
def test_unclear_labels_stop_with_advice_that_works(content, flags, run):
    run({"a.jsonl": content}, "--on-error", "skip").refused(flags[0])
    assert pairs_of(run({"a.jsonl": content}, *flags)) == PAIRS


def test_numbered_positives(run):
    rows = [("query", "positive_1", "positive_2"), ROWS[0], *((q, p, "") for q, p, _ in ROWS[1:])]
    outcome = run({"a.tsv": tsv(rows)})
    assert pairs_of(outcome) == PAIRS | {(ASKED[0], WRONG[0])} and not outcome.json["empty_pairs"]


def test_spaces_make_no_other_query(run):
    again = f" {ASKED[0].replace(' ', '  ')} ", WRONG[0]
    outcome = run({"a.tsv": tsv([*sorted(PAIRS), again])})
    assert pairs_of(outcome) == PAIRS | {(ASKED[0], WRONG[0])} and outcome.json["queries"] == 3


@pytest.mark.parametrize("by_id", [False, True])
def test_unicode_form_makes_no_other_query(by_id, run):
    asked = ["what is a café", "what\xa0is a cafe\u0301", ASKED[2]]
    files = {"a.tsv": tsv([("query", "positive"), *zip(asked, RIGHT, strict=True)])}
    if by_id:
        files = {
            "a.tsv": tsv([("query_id", "positive"), *enumerate(RIGHT)]),
            "queries.jsonl": lines({"_id": n, "text": one} for n, one in enumerate(asked)),
        }
    rows = pq.read_table(run(files).json["negatives_file"]).to_pylist()
    assert [row["negative"] for row in rows if row["query"] != ASKED[2]] == [RIGHT[2]] * 2


def test_a_grade_far_down_is_not_skipped(run):
    content = labelled(1, 0) * 20 + labelled(2, 0)
    run({"a.jsonl": content}, "--on-error", "skip").refused("--min-label")


def test_a_class_label_counts_by_its_name(run):
    features = {"label": {"names": ["entailment", "not_entailment"], "_type": "ClassLabel"}}
    table = pa.Table.from_pylist(list(map(json.loads, labelled(0, 1).splitlines())))
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    outcome = run({"a.parquet": table.replace_schema_metadata(about)})
    assert pairs_of(outcome) == PAIRS and outcome.json["not_positive"] == 3


BEIR = {
    "qrels/train.tsv": tsv(
        [
            ("query-id", "corpus-id", "score"),
            *((f"q{n}", n, 1) for n in range(3)),
            ("q0", 4, 0),
        ]
    ),
    "queries.jsonl": lines({"_id": f"q{n}", "text": q} for n, q in enumerate([*ASKED, "unused"])),
    "corpus.jsonl": lines(passage(text, _id=n) for n, text in enumerate(RIGHT + WRONG)),
}


def test_beir(run):
    outcome = run(BEIR, "--corpus", "corpus.jsonl")
    assert pairs_of(outcome) == TITLED
    counts = [outcome.json[one] for one in ("pairs", "queries", "passages", "columns")]
    assert counts == [3, 3, 6, ["query", "positive", "negative"]]
    run(BEIR).refused("--corpus")


def test_an_id_without_one_text(run, tmp_path):
    files = BEIR | {"qrels/train.tsv": BEIR["qrels/train.tsv"] + "q1\t77\t1\nq9\t1\t1\n"}
    run(files, "--corpus", "corpus.jsonl").refused("line 7: the id 'q9' is not in")
    outcome = run(files, "--corpus", "corpus.jsonl", "--on-error", "skip")
    assert pairs_of(outcome) == TITLED
    assert sorted(pq.read_table(outcome.json["skipped_file"])["line"].to_pylist()) == [6, 7]
    twice = BEIR | {"corpus.jsonl": BEIR["corpus.jsonl"] + lines([passage("other", _id=1)])}
    run(twice, "--corpus", "corpus.jsonl").refused("'1' has two texts")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("qrels.train.tsv", tsv((n + 1, 0, n + 20, 1) for n in range(3))),
        ("triples.train.tsv", tsv((n + 1, n + 20, n + 23) for n in range(3))),
        ("train.jsonl", lines({"qid": n + 1, "pos": [n + 20], "neg": {}} for n in range(3))),
        ("a.jsonl", lines({"query": q, "positive_ids": [n + 20]} for n, q in enumerate(ASKED))),
    ],
)
def test_ms_marcos_ids(name, content, run):
    files = {
        name: content,
        "queries.train.tsv": tsv(enumerate(ASKED, 1)),
        "queries.dev.tsv": tsv(enumerate(WRONG, 1)),
        "collection.tsv": tsv(enumerate(RIGHT + WRONG, 20)),
    }
    assert pairs_of(run(files, "--corpus", "collection.tsv")) == PAIRS


def test_queries_under_another_name(run):
    files = {name.replace("queries", "topics"): content for name, content in BEIR.items()}
    run(files, "--corpus", "corpus.jsonl").refused("--queries")
    assert pairs_of(run(files, "--corpus", "corpus.jsonl", "--queries", "topics.jsonl")) == TITLED


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (tsv(ROWS), "query positive"),
        ("\ufeff\n" + tsv(ROWS).replace("\n", "\r\n"), "query positive"),
        (tsv(r for q, p, n in ROWS for r in ((q, p, 1), (q, n, 0))), "query positive"),
        (tsv([("Search term", "Product"), *(row[:2] for row in ROWS)]), "Search term Product"),
        (tsv([("Вопрос пользователя", "Ответ"), *PAIRS]), "Вопрос пользователя Ответ"),
        (tsv([("", 0, 1), *((n, *row[:2]) for n, row in enumerate(ROWS))]), "0 1"),
        (tsv([("id", "Answer", "Query"), *((1, p, q) for q, p, _ in ROWS)]), "Query Answer"),
    ],
)
def test_tables_with_and_without_a_header(content, columns, run):
    outcome = run({"a.tsv": content})
    assert pairs_of(outcome) == PAIRS and " ".join(outcome.json["columns"][:2]) == columns


def test_a_first_line_that_may_be_a_pair(run):
    files = {"a.csv": "cat,animal\noak,tree\nrye,grain\n"}
    advice = re.search(r"numbers: (.*)\.", run(files).err)[1].split()
    assert pairs_of(run(files, *advice)) == {("cat", "animal"), ("oak", "tree"), ("rye", "grain")}
    named = "--query-field", "cat", "--positive-field", "animal"
    assert pairs_of(run(files, *named)) == {("oak", "tree"), ("rye", "grain")}


def test_each_file_is_understood_by_itself(run, curate, model, tmp_path):
    files = {"in/a.jsonl": each(lambda q, p, n: {"query": q, "passage": p}), "in/b.jsonl": ""}
    run(files | {"in/c.jsonl": labelled(1, 0), "in/d.jsonl": LAYOUTS["reversed"][0]})
    outcome = curate("negatives", tmp_path / "in", "--model", model)
    assert pairs_of(outcome) == PAIRS and outcome.json["repeated_pairs"] == 6


def test_a_file_in_many_parts(run, small_parts):
    outcome = run({"a.jsonl": LAYOUTS["labeled list"][0] * 150})
    assert pairs_of(outcome) == PAIRS and outcome.json["not_positive"] == 450


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "id,a,b,c\n1,a b,c d,e f\n", "--query-field"),
        ("a.csv", "query,answer,query\na,b,c\n", "twice"),
        ("a.tsv", tsv((n, *row) for n, row in enumerate(ROWS)), "a column's number"),
        ("a.jsonl", '{"id": 1, "question": "a", "answer": "b", "context": "c"}', "unclear"),
        ("a.jsonl", '{"question": "a", "evidence": "b c d", "answer": "b"}', "unclear"),
        ("a.jsonl", '{"query": "a", "docid": "d1", "lang": "en"}', "unclear"),
        ("a.tsv", tsv([("document", RIGHT[0]), *PAIRS]), "its header or a pair"),
        ("a.jsonl", '{"query": "a"}', "--positive-field"),
        ("a.jsonl", '{"query": "a", "pos": [["b"]]}', "not text"),
        ("a.jsonl", '{"query": "a", "docs": ["b", "c"], "label": 1}', "each needs a label"),
        ("a.jsonl", '{"query": "a", "pos": "b"}\n{"query": "c"}', "line 2"),
        ("a.jsonl", '{"query": "a" "pos": "b"}', "not valid JSON"),
        ("a.jsonl", labelled(1, None), "line 2"),
        ("a.jsonl", labelled(0, 0), "No label marks a positive"),
        ("a.txt", "text", "no fields"),
    ],
)
def test_pairs_that_cannot_be_read(name, content, words, run):
    run({name: content}).refused(words)


def test_named_columns_of_a_table(run):
    files = {"a.csv": "id;Answer;Query\n1;a list;what\n2;a type;which\n"}
    summary = run(files, "--query-field", "query", "--positive-field", "answer").json
    rows = [list(row.values()) for row in pq.read_table(summary["negatives_file"]).to_pylist()]
    assert rows == [["what", "a list", "a type"], ["which", "a type", "a list"]]
    assert (summary["short"], summary["columns"]) == (2, ["query", "answer", "negative"])


@pytest.mark.parametrize("title", ["sep=,", "Our pairs,\n,", "# Exported: 2020-01-31"])
def test_a_title_above_the_pairs(title, run):
    summary = run({"a.csv": f"{title}\nasked,answer\nwhat,a list\nwhich,a type\n"}).json
    assert (summary["columns"], summary["pairs"]) == (["asked", "answer", "negative"], 2)
