import json
import random
import unicodedata
from pathlib import Path

import curated
import numpy as np
import oracle
import pytest
import tiny

from nearfield.core.copies import choosing, grams
from nearfield.core.corpus import job
from nearfield.storage import open_result
from nearfield.storage.ragged import Ragged

TEXTS = curated.with_copies(150)
[PAGE, OTHER] = tiny.documents(2, seed=7, words=(200, 200)).values()


def assert_follows_the_rule(out, texts, kept, threshold=0.8):
    assert curated.ids(out) == kept
    removed = curated.removed(out)
    assert [row["document_id"] for row in removed] == [name for name in texts if name not in kept]
    for row in removed:
        assert row["matched"] in kept
        assert row["share"] == curated.share(texts[row["document_id"]], texts[row["matched"]])
        assert row["share"] >= threshold
        assert list(texts)[row["line"] - 1] == row["document_id"]


@pytest.mark.parametrize("threshold", [0.5, 0.8, 1])
def test_it_removes_what_brute_force_removes(threshold, curate, tmp_path, small_parts):
    summary, kept = (
        curate("dedup", TEXTS, "--threshold", threshold).json,
        curated.kept_by_rule(TEXTS, threshold),
    )
    assert_follows_the_rule(tmp_path / "out", TEXTS, kept, threshold)
    assert (summary["documents"], summary["kept"], summary["recall"]) == (450, len(kept), 1)
    assert len(list(tmp_path.glob("out/records/*"))) > 5


def test_little_memory_gives_the_same(curate, tmp_path, monkeypatch):
    monkeypatch.setattr(job.TextJob, "memory", lambda *arguments: 20_000)
    assert curate("dedup", TEXTS).code == 0
    assert_follows_the_rule(tmp_path / "out", TEXTS, curated.kept_by_rule(TEXTS))


def test_too_little_memory_is_refused(curate):
    curate("dedup", TEXTS, "--memory", "50MB").refused("--memory is too small", "MiB")


def test_nothing_goes_through_a_chain(curate, tmp_path):
    words = f"{PAGE} {OTHER}".split()
    texts = {"0": f"{PAGE} and more", "1": " ".join(words[25:220])}
    texts["2"] = " ".join(words[185:220])
    assert curated.share(texts["2"], texts["1"]) > 0.8 > curated.share(texts["2"], texts["0"])
    assert curate("dedup", texts).code == 0
    assert curated.ids(tmp_path / "out") == ["0", "2"]


def test_short_texts_other_scripts_and_other_spellings(curate, tmp_path):
    han = "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x5E00), k=300)))
    thai = "ประเทศไทยมีประชากรประมาณเจ็ดสิบล้านคนและมีกรุงเทพมหานครเป็นเมืองหลวง"
    french = "Le café de l'été était déjà très fréquenté à Noël"
    kept = {
        "han": han,
        "other han": han[::-1],
        "thai": thai,
        "hello": "Hello, world!",
        "empty": " ",
    }
    kept |= {
        "nfd": unicodedata.normalize("NFD", french),
        "hi": "Hello there",
        "up": "👍",
        "down": "👎",
    }
    kept |= {"longer": "hello world again", "work": "काम", "less": "कम"}
    gone = {
        "han part": f"{han[40:90]}。{han[90:140]}",
        "thai part": thai[9:46],
        "nfc": french.upper(),
    }
    gone |= {
        "hello again": "HELLO world",
        "empty again": "",
        "up again": "👍",
        "wide": "Ｈｅｌｌｏ there",
    }
    assert curate("dedup", kept | gone).code == 0
    assert curated.ids(tmp_path / "out") == list(kept)


def test_a_header_on_every_file_and_a_page_many_times_over(curate, tmp_path):
    rng, bodies = random.Random(0), tiny.documents(400, seed=3, words=(10, 200))
    texts = {name: f"{PAGE} {body}" for name, body in bodies.items()}
    texts |= {f"{n}'": curated.edited(texts[n], 3, rng) for n in rng.sample(list(texts), 100)}
    texts |= {f"page {n}": f"{OTHER} seen {n} times" for n in range(2000)}
    assert curate("dedup", texts).json["recall"] > 0.99
    found, kept = set(curated.ids(tmp_path / "out")), set(curated.kept_by_rule(texts))
    assert {name.rstrip("'") for name in found} >= set(bodies)
    assert len(found ^ kept) <= 3 and sum(name.startswith("page") for name in found) == 1


def test_a_search_that_misses_says_so(curate, tmp_path, monkeypatch):
    monkeypatch.setattr(choosing, "_least_votes", lambda threshold: 24)
    summary = curate("dedup", TEXTS).json
    stay = {name: TEXTS[name] for name in curated.ids(tmp_path / "out")}
    turns = sorted(stay.values(), key=lambda text: -len(text))
    holders = curated.holders_in(TEXTS.values())
    missed = sum(
        any(curated.is_copy(t, o, holders) for o in turns[:n]) for n, t in enumerate(turns)
    )
    removed = len(TEXTS) - len(stay)
    assert missed > 5 and summary["recall"] == pytest.approx(removed / (removed + missed))


def test_a_removal_that_the_words_do_not_bear_out_is_not_published(curate, tmp_path, monkeypatch):
    hashed, alike = grams._hashed, Ragged.of_strings([PAGE] * 2)
    monkeypatch.setattr(grams, "_hashed", lambda texts, fold: hashed(alike, fold))
    outcome = curate("dedup", {"a": PAGE, "b": OTHER})
    assert outcome.code == 1 and "do not bear out" in outcome.err
    assert not (tmp_path / "out" / "corpus").exists()


@pytest.mark.parametrize("spell", [float, str, lambda day: f"2020-01-{day:02d}"])
def test_keep_by(spell, curate, tmp_path):
    rng = random.Random(0)
    ranks = {name: rng.randint(0, 12) for name in TEXTS}
    rows = [
        {"id": n, "text": t, "meta": {"q": spell(ranks[n])} if ranks[n] else {}}
        for n, t in TEXTS.items()
    ]
    (path := tmp_path / "ranked.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert curate("dedup", path, "--keep-by", "meta.q").json["unranked"] == [*ranks.values()].count(
        0
    )
    assert_follows_the_rule(tmp_path / "out", TEXTS, curated.kept_by_rule(TEXTS, ranks=ranks))


def test_empty_documents_are_counted(curate, tmp_path):
    other = tiny.write_corpus(tmp_path / "other.jsonl", {"x": OTHER, "y": ""})
    summary = curate("dedup", {"a": "", "b": PAGE, "c": " \n", "d": "!"}, "--against", other).json
    assert summary["empty_documents"] == 2 and curated.ids(tmp_path / "out") == ["b", "d"]


def test_keep_by_needs_numbers(curate):
    curate("dedup", TEXTS, "--keep-by", "scroe").refused("scroe", "--keep-by")
    curate("dedup", TEXTS, "--keep-by", "id").refused("line 1", "a number or an ISO date")


def test_against_other_corpora(curate, tmp_path):
    names = list(TEXTS)
    own, *others = ({name: TEXTS[name] for name in names[n::3]} for n in range(3))
    paths = [tiny.write_corpus(tmp_path / f"{n}.jsonl", texts) for n, texts in enumerate(others)]
    summary = curate("dedup", own, "--against", *paths).json
    kept = curated.kept_by_rule(own, others=[*others[0].values(), *others[1].values()])
    assert curated.ids(tmp_path / "out") == kept and summary["documents"] == len(own)
    for row in curated.removed(tmp_path / "out"):
        assert row["reason"] == ("copy" if row["matched"] in own else "copy of another corpus")
    curate("dedup", paths[0], "--against", paths[0]).refused("both an input and in --against")


def test_another_run_reuses_what_it_can(curate, tmp_path, written):
    (folder := tmp_path / "in").mkdir()
    tiny.write_corpus(folder / "a.jsonl", TEXTS)
    flags = "--against", tiny.write_corpus(tmp_path / "other.jsonl", {"page": PAGE})

    def stored(*more):
        written.clear()
        assert curate("dedup", folder, *flags, *more).code == 0
        return written

    assert stored().count("grams") == 2 and stored() == []
    assert set(stored("--threshold", 0.6)) == {"decisions", "output"}
    assert curated.ids(tmp_path / "out") == curated.kept_by_rule(TEXTS, 0.6)
    tiny.write_corpus(folder / "a.jsonl", TEXTS | {"new": OTHER, "old": PAGE})
    assert stored().count("grams") == 1
    assert curated.ids(tmp_path / "out") == [*curated.kept_by_rule(TEXTS), "new"]
    assert len(list(tmp_path.glob("out/grams/*"))) == 2


def test_the_report_shows_the_densest_shared_stretch_and_what_differs(curate):
    words, other = PAGE.split(), OTHER.split()
    decoy = " ".join([*words[150:156], *other[100:]])  # the first words that the two share
    texts = {"<i>whole</i>": f"{decoy} {PAGE} <script>"}
    texts["gone"] = " ".join([*words[150:156], "zebra", *words[:90], "okapi"])
    texts["stays"] = " ".join([*words[100:150], *other[:25]])
    page = Path(curate("dedup", texts).json["report"]).read_text()
    removed, kept = page.split("<h2>Removed")[1].split("<h2>Kept")
    gone, whole = removed.split("kept: <b>&lt;i&gt;whole")
    for side in (gone, whole):
        assert f"<mark>{' '.join(words[:70])}</mark>" in side
    assert "removed: <b>gone" in gone and "93.6%" in gone
    assert "zebra" in (differences := gone.split("differs")[1]) and "okapi" in differences
    assert f"<mark>{' '.join(words[100:150])}</mark>" in kept and "64.7%" in kept
    assert "<i>" not in page and "<script>" not in page


@pytest.mark.parametrize("k", [2, 16])
def test_paraphrases_go_by_the_same_rule(k, curate, tiny_flags, tmp_path):
    texts = curated.with_copies(30) | {"blank": ""}
    assert curate("dedup", texts, *tiny_flags, "--semantic", 0.9999).code == 0
    result = open_result(tmp_path / "out" / "map")
    vectors = oracle.unit(oracle.all_vectors(result))
    names = [list(texts)[n] for n in result.corpus.chunk_documents]
    cosines = {
        (a, b): x @ y
        for a, x in zip(names, vectors, strict=True)
        for b, y in zip(names, vectors, strict=True)
    }
    least, kept = round(float(np.quantile(list(cosines.values()), 0.85)), 4), []
    holders = curated.holders_in(texts.values())

    def is_template(text):
        return 2 * sum(holders[g] > 2 for g in curated.in_order(text)) > len(curated.in_order(text))

    for name in sorted(texts, key=lambda name: -len(texts[name])):
        if not any(
            curated.is_copy(texts[name], texts[other], holders)
            or (cosines.get((name, other), 0) >= least and not is_template(texts[name]))
            for other in kept
        ):
            kept.append(name)
    summary = curate("dedup", texts, *tiny_flags, "--semantic", least, "--k", k).json
    assert (
        sorted(curated.ids(tmp_path / "out")) == sorted(kept)
        and summary["reasons"]["paraphrase"] > 5
    )
    for row in curated.removed(tmp_path / "out"):
        pair = row["document_id"], row["matched"]
        assert pair[1] in kept and row["share"] == curated.share(*map(texts.get, pair))
        expected = None if row["reason"] == "copy" else pytest.approx(cosines[pair], abs=1e-5)
        assert row["cosine"] == expected
