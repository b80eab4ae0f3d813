import ast
import csv
import gzip
import json
import random
import re
import textwrap

import curated
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

from nearfield.core.corpus.job import TextJob
from nearfield.core.curation.trim import finding

VOCABULARY = [f"{a}{b}{c}" for a in ("bla", "sté", "gru", "pli") for b in "mnprst" for c in "aeiou"]


def sentence(rng, words):
    return " ".join(rng.choices(VOCABULARY, k=words)).capitalize() + "."


def prose(seed, sentences=6, words=10):
    rng = random.Random(seed)
    return " ".join(sentence(rng, words) for _ in range(sentences))


SHARED, OTHER = prose("shared"), prose("other")
A, B, C, D = (prose(name, 1) for name in "abcd")


def patchwork(seed, count=150):
    """Documents that quote stretches of each other and of themselves, and spaced anew."""
    rng, made = random.Random(seed), []
    for _ in range(count):
        made.append(own := [])
        for _ in range(rng.randint(1, 4)):
            if (source := rng.choice(made)) and rng.random() < 0.6:
                own += source[rng.randrange(len(source)) :][: rng.randint(1, 12)]
            else:
                own += [sentence(rng, rng.randint(2, 14)) for _ in range(rng.randint(1, 6))]
    breaks = " ", " ", "\n", "\n\n"
    texts = ("".join(one + rng.choice(breaks) for one in own).strip() for own in made)
    return {f"doc-{number}": text for number, text in enumerate(texts)}


def sentences_of(text):
    return re.findall(r"\w[^.]*\.", text)


def brute_force(texts, size, barred=()):
    """The sentences that each document loses, by their numbers."""
    first, lost = {}, {}
    for name, text in texts.items():
        words, lost[name] = curated.words(text), set()
        edges = np.cumsum([0, *(len(curated.words(one)) for one in sentences_of(text))]).tolist()
        marks = ""
        for n in range(len(words) - size + 1):
            holder, place = first.setdefault(tuple(words[n : n + size]), (name, n))
            marks += "x" if (place + size <= n if holder == name else holder not in barred) else " "
        for run in re.finditer("x+", marks):
            inside = [n for n, edge in enumerate(edges) if run.start() <= edge < run.end() + size]
            if inside and edges[inside[-1]] - edges[inside[0]] >= size:
                lost[name] |= set(inside[:-1])
    return lost


@pytest.fixture
def trim(curate, tmp_path):
    """What is left of each text, or None."""

    def run(texts, *flags):
        assert curate("trim", dict(enumerate(texts)), *flags).json
        left = {record["id"]: record["text"] for record in curated.records(tmp_path / "out")}
        return [left.get(number) for number in range(len(texts))]

    return run


@pytest.mark.parametrize(("seed", "size"), [(0, 50), (1, 20), (2, 8), (3, 5)])
def test_it_cuts_what_brute_force_cuts(seed, size, curate, tmp_path, small_parts):
    texts = patchwork(seed)
    summary = curate("trim", texts, "--min-words", size).json
    left = {one["id"]: sentences_of(one["text"]) for one in curated.records(tmp_path / "out")}
    whole, most = {name: sentences_of(t) for name, t in texts.items()}, brute_force(texts, size)
    least = brute_force(
        texts, size, {name for name in texts if len(most[name]) == len(whole[name])}
    )
    for name, own in whole.items():
        either = [[s for n, s in enumerate(own) if n not in lost[name]] for lost in (most, least)]
        assert left.get(name, []) in either, name
    assert summary["cut"] > 20 and summary["kept"] == len(left) < len(texts)
    lost = sum(len(curated.words(" ".join(own))) for own in whole.values())
    lost -= sum(len(curated.words(" ".join(own))) for own in left.values())
    assert (
        summary["cut_words"] == lost == sum(r["words"] for r in curated.removed(tmp_path / "out"))
    )
    assert len(list(tmp_path.glob("out/records/*"))) > 2


@pytest.mark.parametrize("seed", range(4, 10))
def test_every_sentence_stays_somewhere_and_every_holder_is_kept(seed, curate, tmp_path):
    texts = patchwork(seed)
    assert curate("trim", texts, "--min-words", 20).json
    left = {one["id"]: one["text"] for one in curated.records(tmp_path / "out")}
    before, after = ({s for t in one.values() for s in sentences_of(t)} for one in (texts, left))
    assert before == after
    for row in curated.removed(tmp_path / "out"):
        [passage], text = row["passages"], texts[row["document_id"]]
        assert passage == text[row["start"] : row["stop"]]
        assert len(curated.words(passage)) == row["words"]
        assert " ".join(passage.split()) in " ".join(texts[row["matched"]].split())
        assert row["matched"] in left and row["matched_line"] <= row["line"]
        assert list(texts)[row["matched_line"] - 1] == row["matched"]
        assert (row["reason"] == "nothing left") == (row["document_id"] not in left)


def test_a_dropped_document_holds_nothing(trim):
    seam = f"{A} {' '.join(sentences_of(SHARED)[3:] + sentences_of(OTHER)[:3])}"
    both = f"{SHARED} {OTHER}"
    assert trim([SHARED, OTHER, both, seam, both]) == [SHARED, OTHER, None, seam, None]


def test_parts_memory_and_workers_change_nothing(curate, tmp_path, request, monkeypatch):
    def outcome(out, *flags):
        assert curate("trim", patchwork(11), "--min-words", 12, *flags, out=out).json
        return curated.lines(tmp_path / out), curated.removed(tmp_path / out)

    plain = outcome("plain")
    request.getfixturevalue("small_parts")
    assert outcome("workers", "--workers", 2) == plain
    monkeypatch.setattr(TextJob, "memory", lambda *_: 20_000)
    assert outcome("small") == plain


def test_another_file_reuses_the_earlier_ones(curate, tmp_path, small_parts, monkeypatch, written):
    (folder := tmp_path / "files").mkdir()
    texts, searched, find = list(patchwork(12, 200).items()), set(), finding.repeats_in
    tiny.write_corpus(folder / "a.jsonl", dict(texts[:150]))
    assert curate("trim", folder).json
    written.clear()
    assert curate("trim", folder).json and not written
    tiny.write_corpus(folder / "b.jsonl", dict(texts[150:]))
    monkeypatch.setattr(finding, "repeats_in", lambda *a: searched.update(a[1]) or find(*a))
    assert curate("trim", folder).json and min(searched) >= 150
    assert curate("trim", folder, out="anew").json
    for read in (curated.lines, curated.removed):
        assert read(tmp_path / "out") == read(tmp_path / "anew")


def test_equal_hashes_cut_nothing(trim, monkeypatch):
    """The table is made to lead every window to the first document, which has other words."""
    texts, find = [OTHER, SHARED, f"{A} {SHARED}"], finding.find_firsts

    def misleading(*arguments):
        table = find(*arguments)
        np.save(table.places, np.full_like(np.load(table.places), 1 << 32))
        return table

    monkeypatch.setattr(finding, "find_firsts", misleading)
    assert trim(texts) == texts


def test_the_least_length_is_exact(trim):
    enough, short = prose(1, 5), f"{prose(2, 4)} {prose(3, 1, 9)}"
    texts = [f"{enough} {A} {short}", f"{B} {enough} {C} {short} {D}"]
    assert trim(texts) == [texts[0], f"{B} {C} {short} {D}"]


SPACINGS = {
    f"{A} {SHARED} {B}": f"{A} {B}",
    f"{A}\n\n{SHARED}\n\n{B}\n": f"{A}\n\n{B}\n",
    f"{A}\r\n\r\n{SHARED}\r\n{B}": f"{A}\r\n\r\n{B}",
    f"{A} {SHARED}\n\n{B}": f"{A}\n\n{B}",
    f"{A}\n\n{SHARED} {B}": f"{A}\n\n{B}",
    f"{A}\n\n {SHARED}\n  {B}": f"{A}\n\n  {B}",
    f"\n{SHARED}\n\n{A}": A,
    f"{A}\n\n{SHARED}\n": f"{A}\n",
    f'"{A}" {SHARED} ({B})': f'"{A}" ({B})',
    f"{A}\n\n{SHARED}\n\n{OTHER}\n\n{B}": f"{A}\n\n{B}",
    f"{A}\n{textwrap.fill(SHARED.upper(), 30)}\n{B}": f"{A}\n{B}",
    f"---\n{SHARED}\n---": None,
}


@pytest.mark.parametrize("text", SPACINGS, ids=range(len(SPACINGS)))
def test_what_is_left_is_spaced_as_before(text, trim):
    assert trim([SHARED, OTHER, text])[2] == SPACINGS[text]


def test_a_sentence_that_goes_on_stays_whole(trim):
    start = "Here are some words that fill one line of a text and"
    texts = [f"{start}\nend thus. {SHARED}", f"Now {start}\nend thus. {SHARED}"]
    texts += [f"Ask Dr. Who. {OTHER}", f"Call Dr. Who. {OTHER}"]
    assert trim(texts)[1::2] == [f"Now {start}\nend thus.", "Call Dr. Who."]


@pytest.mark.parametrize("rest", ["API for it.", "API as follows:"])
def test_a_wrapped_sentence_keeps_its_start(rest, trim):
    start = "Here are some words that fill one line of a text and that need an"
    texts = [f"{SHARED}\n\n{start}\n{own} {rest}" for own in ("Old", "New")]
    assert trim(texts)[1] == f"{start}\nNew {rest}"


@pytest.mark.parametrize("title", ["## See also", "See also\n========", "It goes as follows:"])
def test_a_title_stays_with_the_text_below_it(title, trim):
    assert trim([f"{SHARED}\n\n{title}\n\n{own}" for own in (A, B)])[1] == f"{title}\n\n{B}"


@pytest.mark.parametrize(("first", "stop"), [(0x4E00, "。"), (0x3042, "！"), (0xE01, " ")])
def test_scripts_without_spaces(first, stop, trim):
    rng = random.Random(0)
    a, b, c, *shared = (
        "".join(chr(first + rng.randrange(40)) for _ in range(20)) + stop for _ in range(6)
    )
    assert trim([a + "".join(shared), b + "".join(shared) + c])[1] == b + c


def test_signs_count(trim):
    half, rest = prose(1, 3), prose(2, 3)
    texts = [f"{half} So a {sign} b. {rest}" for sign in "+-+"]
    assert trim(texts) == [*texts[:2], None]
    edges = [f"5 degrees. {SHARED} It is 7", f"-5 degrees. {SHARED} It is 7%"]
    assert trim(edges)[1] == "-5 degrees. It is 7%"


def test_one_line_over_and_over_leaves_the_first_passage(trim):
    line = "Buy our cheap watches now\n"
    assert trim([line * 200_000]) == [line * 10]


def test_a_menu_stays_in_the_first_of_many_pages(trim):
    menu = "\n".join(f"        {word}" for word in VOCABULARY[:60])
    own = [f"Page {number}." for number in range(3000)]
    assert trim([f"{menu}\n{one}" for one in own]) == [f"{menu}\n{own[0]}", *own[1:]]


def test_a_near_copy_is_not_shredded(curate):
    words = prose(0, 60).split()
    edited = ["changed" if n % 100 == 75 else word for n, word in enumerate(words)]
    summary = curate("trim", {"a": " ".join(words), "b": " ".join(edited)}).json
    assert (summary["near_copies"], summary["passages"]) == (1, 0)


def test_chats_stay_whole(curate, tmp_path):
    def chat(question):
        turns = ("system", SHARED), ("user", question), ("assistant", OTHER)
        return json.dumps({"messages": [{"role": r, "content": text} for r, text in turns]})

    (path := tmp_path / "chats.jsonl").write_text("\n".join(chats := list(map(chat, (A, B, A)))))
    assert curate("trim", path, "--code").json["left_in_chats"] == 2
    assert curated.lines(tmp_path / "out") == [one.encode() for one in chats]


LINES = textwrap.wrap(SHARED, 70)
BODY = "\n".join(
    f"{a} = {b}({a}, 1)" for a, b in zip(VOCABULARY[:20], VOCABULARY[20:], strict=False)
)
PLAIN = "\n".join(LINES)


def prefixed(prefix):
    return textwrap.indent(PLAIN, prefix)


CODE = {
    "docstring": f'"""\n{PLAIN}\n"""\n\nimport NAME\n',
    "licence": f"{prefixed('# ')}\n\nimport NAME\n",
    "C": f"/*\n{prefixed(' * ')}\n */\n#include <NAME.h>\n",
    "fence": f"Run NAME.\n\n```\n{PLAIN}\n```\n\nThat is all.",
    "nested fence": f"Run NAME.\n\n````md\n```\n{PLAIN}\n```\n````\n\nThat is all.",
    "indented": f"Run NAME.\n\n{prefixed('    ')}\n\nThat is all.",
    "literal": f"Run NAME::\n\n{prefixed('  ')}\n\nThat is all.",
    "directive": f"Run NAME.\n\n.. code-block:: text\n\n{prefixed('   ')}\n\nThat is all.",
    "bare": f"Run NAME.\n{BODY}\n" + "NAME again\nand NAME\n" * 10,
    "table": "Of NAME.\n\n" + "\n".join(f"| {line} | 1 |" for line in LINES),
}


@pytest.mark.parametrize("kind", CODE)
def test_code_is_cut_only_if_asked(kind, trim):
    texts = [CODE[kind].replace("NAME", name) for name in ("one", "two")]
    assert trim(texts) == texts
    first, second = trim(texts, "--code")
    assert first == texts[0] and len(second) < len(texts[1]) - 300
    assert set(second.splitlines()) <= set(texts[1].splitlines())


def test_prose_around_a_block_goes_and_the_block_stays(trim):
    block = f"```\n{BODY}\n```"
    texts = [f"{own}\n\n{SHARED}\n\n{block}\n\n{OTHER}" for own in (A, B)]
    assert trim(texts)[1] == f"{B}\n\n{block}"


def test_a_header_goes_and_the_code_still_parses(trim):
    start = "#!/bin/python\n# coding: utf-8\n"
    texts = [f"{start}{prefixed('# ')}\n{BODY}\n{name}()\n" for name in ("one", "two")]
    texts += [f"/*\n{prefixed(' * ')}\n */\n#include <{name}.h>\n" for name in ("one", "two")]
    left = trim(texts, "--code-headers")
    assert left[1::2] == [f"{start}{BODY}\ntwo()\n", "/*\n */\n#include <two.h>\n"]
    ast.parse(left[1])


@pytest.mark.parametrize("suffix", ["parquet", "csv", "txt"])
def test_cuts_are_written_in_every_format(suffix, curate, tmp_path):
    texts, left = [f"{A}\n{SHARED}", f'"{B}",\n{SHARED}\n{C}', SHARED], []
    (folder := tmp_path / "files").mkdir()
    if suffix == "parquet":
        pq.write_table(pa.table({"text": texts}), folder / "a.parquet")
    elif suffix == "csv":
        with (folder / "a.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("n", "text"), *enumerate(texts)])
    for number, text in enumerate(texts * (suffix == "txt")):
        (folder / f"{number}.txt").write_text(text)
    assert curate("trim", folder).json
    for path in sorted(tmp_path.glob("out/corpus/*")):
        if suffix == "parquet":
            left += pq.read_table(path)["text"].to_pylist()
        elif suffix == "csv":
            left += [row["text"] for row in csv.DictReader(path.read_text().splitlines(True))]
        else:
            left.append(path.read_text())
    assert left == [texts[0], f'"{B}",\n{C}']


@pytest.mark.parametrize("texts", [[""], ["", " \n", "?!", "", A, A], [SHARED]])
def test_a_corpus_without_repeats_stays(texts, trim, tmp_path):
    assert trim(texts) == texts and not curated.removed(tmp_path / "out")


def test_the_report_shows_cuts_and_near_misses(curate, tmp_path):
    run_on = OTHER.replace(".", ",")
    texts = {"a": f"{SHARED} {run_on}", "b": f"<b> {A} {SHARED} {B}", "c": f"So {run_on} no."}
    assert curate("trim", texts).json
    page = (tmp_path / "out/report.html").read_text()
    assert f"&lt;b&gt; {A} <mark>{SHARED[:50]}" in page and f"So <mark>{run_on[:50]}" in page
    assert page.index("Near misses") < page.index("Most repeated")


def test_too_few_words_are_refused(curate):
    curate("trim", {"a": A}, "--min-words", 2).refused("--min-words")


def test_real_cuts_are_in_their_holders(shared_data, curate, tmp_path):
    with gzip.open(path := shared_data / "text/peps.jsonl.gz") as lines:
        texts = {one["id"]: one["text"] for one in map(json.loads, lines)}
    assert curate("trim", path).json["passages"] > 100
    for row in curated.removed(tmp_path / "out"):
        own, held = (" ".join(curated.words(t)) for t in (*row["passages"], texts[row["matched"]]))
        assert own in held
