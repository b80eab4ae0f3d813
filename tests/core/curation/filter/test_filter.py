"""The command `filter`."""

import gzip
import json

import curated
import pytest

from nearfield.core.curation import FilterSettings
from nearfield.core.curation.filter.codes import CODES
from nearfield.core.job.kinds import JOBS
from nearfield.flows.scheduling.forms import form_schema

ENGLISH = (
    "The old mill stands where the river bends to the east. For many years it ground the corn of "
    "every farm in the valley. Children came with their parents to watch the great wheel turn. "
    "When the railway arrived the trade moved to larger towns. Today a baker lives there and sells "
    "her bread to walkers who pass on summer mornings."
)
GERMAN = (
    "Die alte Mühle steht dort, wo der Fluss nach Osten abbiegt. Viele Jahre lang mahlte sie das "
    "Korn aller Höfe im Tal. Kinder kamen mit ihren Eltern, um das große Rad zu sehen. Als die "
    "Eisenbahn kam, zog der Handel in größere Städte. Heute wohnt dort eine Bäckerin und verkauft "
    "ihr Brot an Wanderer, die an Sommertagen vorbeikommen."
)
TEXTS = {
    "english": ENGLISH,
    "german": GERMAN,
    "short": "This is only a short note about the weather.",
    "kurz": "Das ist nur eine kurze Notiz über das Wetter.",
    "numbers": "12 34 56 78 90\n" * 20,
    "word": "napkin",
    "empty": "",
}


@pytest.fixture
def kept(curate, tmp_path):
    def run(*flags, source=TEXTS):
        assert (outcome := curate("filter", source, *flags)).code == 0, outcome.err
        return curated.ids(tmp_path / "out")

    return run


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_languages_are_kept(kept, curate, tmp_path):
    assert kept("--language", "en", "de") == ["english", "german", "short", "kurz"]
    assert kept("--language", "de,und") == ["german", "kurz", "numbers", "empty"]
    assert curate("filter", TEXTS, "--language", "en").json["removed_languages"]["de"] == 2
    assert curated.removed(tmp_path / "out")[0] == {
        "document_id": "german",
        "reason": "language",
        "value": 0,
        "limit": 0.5,
        "language": "de",
        "fields": None,
        "passages": None,
        "file": str(tmp_path / "corpus.jsonl"),
        "line": 2,
    }


def test_a_long_text_is_in_its_main_language(kept):
    texts = {"most": GERMAN * 20 + ENGLISH * 80, "some": ENGLISH * 20 + GERMAN * 80}
    assert kept("--language", "en", source=texts) == ["most"]
    assert kept("--language", "en", "--limits", "language=0.9", source=texts) == []
    assert kept("--language", "en", "--limits", "language=0.1", source=texts) == [*texts]


def test_no_character_stops_the_detector(kept):
    odd = [*range(0x200), *range(0xFDC0, 0x10010), 0x1FFFE, 0x10FFFF]
    texts = {str(code): f"{TEXTS['short']} {chr(code)}" for code in odd}
    assert kept("--language", "en", source=texts) == [*texts]


def test_english_rules_spare_other_languages_unless_asked(kept, curate):
    assert kept("--rules", "gopher") == ["english", "german", "kurz"]
    assert curate("filter", TEXTS, "--rules", "gopher").json["unjudged"] == {"de": 2}
    assert kept("--rules", "gopher", "--language", "en,de") == ["english", "german", "kurz"]
    assert kept("--rules", "gopher", "--rules-for", "all") == ["english", "german"]
    assert kept("--rules", "gopher", "--language", "de", "--rules-for", "de") == ["german"]


def test_a_value_at_the_limit_stays_and_the_report_shows_both_sides(kept, tmp_path):
    words = len(ENGLISH.split())
    texts = {"at": ENGLISH, "below": "<b> " + ENGLISH.split(" ", 2)[2]}
    assert kept("--rules", "gopher", "--limits", f"gopher.min_words={words}", source=texts) == [
        "at"
    ]
    [row] = curated.removed(tmp_path / "out")
    assert (row["reason"], row["value"], row["limit"]) == ("gopher.min_words", words - 1, words)
    report = (tmp_path / "out/report.html").read_text()
    assert f"Removed at {words - 1}: <b>below" in report
    assert f"Kept at {words}: <b>at" in report
    assert "&lt;b&gt; mill" in report


def test_cuts_are_made_and_listed(curate, tmp_path, small_parts):
    texts = {str(n): f"Menü {n}\nHome\n{ENGLISH}\nWe use cookies here.\nEnd" for n in range(150)}
    summary = curate("filter", texts | {"gone": "Home\nThis is all."}, "--rules", "c4").json
    assert (summary["cut"], summary["cut_reasons"]) == (150, {"c4.line_end": 150, "c4.policy": 150})
    assert {record["text"] for record in curated.records(tmp_path / "out")} == {f"{ENGLISH}\n"}
    rows = curated.removed(tmp_path / "out")
    assert [(row["reason"], row["passages"]) for row in rows if row["document_id"] == "140"] == [
        ("c4.line_end cut out", ["Menü 140\nHome\n", "End"]),
        ("c4.policy cut out", ["We use cookies here.\n"]),
    ]
    assert [row["value"] for row in rows if row["document_id"] == "gone"] == [1]
    assert summary["cut_bytes"] == sum(len("".join(r["passages"] or "").encode()) for r in rows)


def test_with_fineweb_c4_leaves_headings(curate):
    texts = {"page": f"A mill by the river\n{ENGLISH}"}
    assert curate("filter", texts, "--rules", "c4,fineweb").json["cut"] == 0
    flags = "--rules", "c4,fineweb", "--limits", "c4.line_end=on"
    assert curate("filter", texts, *flags).json["cut"] == 1


def test_a_chat_is_judged_and_never_cut(curate, tmp_path):
    def chat(answer):
        turns = {"user": "Hi", "assistant": answer}
        return {"messages": [{"role": role, "content": said} for role, said in turns.items()]}

    chats = [chat(ENGLISH), chat("Hello to you."), chat("What can I do for you?")]
    outcome = curate("filter", write(tmp_path / "chats.jsonl", chats), "--rules", "c4")
    assert curated.records(tmp_path / "out") == chats[:1]
    assert "removed 2 of 3 chats" in outcome.err


def test_a_prompt_beside_a_text_is_not_judged(kept, tmp_path):
    records = [{"id": "a", "text": TEXTS["short"], "prompt": GERMAN * 3}]
    records += [{"id": "b", "text": TEXTS["kurz"], "prompt": ENGLISH * 3}]
    assert kept("--language", "en", source=write(tmp_path / "a.jsonl", records)) == ["a"]


def test_the_first_reason_counts(curate, tmp_path):
    records = [{"id": name, "text": text, "n": len(name)} for name, text in TEXTS.items()]
    flags = "--where", "n > 4", "--language", "en", "--rules", "gopher,c4,fineweb"
    summary = curate("filter", write(tmp_path / "a.jsonl", records), *flags).json
    assert summary["reasons"] == {"language": 3, "where": 2, "gopher.min_words": 1}


def test_another_limit_reads_no_text(kept, cli, tmp_path, monkeypatch):
    kept("--rules", "gopher")
    for module in ("language", "measuring"):
        monkeypatch.setattr(f"nearfield.core.curation.filter.{module}.in_batches", None)
    limits = "gopher.min_words=9", "gopher.stop_words=off"
    assert kept("--rules", "gopher", "--limits", *limits) == ["english", "german", "short", "kurz"]
    assert cli("gc", tmp_path / "out", "--json").json["not_understood"] == []
    assert cli("verify", tmp_path / "out").code == 0


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "--language, --rules or --where"),
        ("--language english", "en (English)"),
        ("--language zh-CN", "zh (Chinese)"),
        ("--rules gofer", "gopher, c4, fineweb"),
        ("--rules gopher --limits min_words=3", "gopher.min_words"),
        ("--rules gopher --limits c4.min_sentences=3", "--rules c4"),
        ("--rules gopher --limits gopher.bullet_lines=90", "from 0 to 1"),
        ("--rules gopher --limits gopher.min_words=nan", "a number"),
        ("--rules c4 --limits c4.policy=2", "c4.policy=off"),
        ("--rules gopher --language de", "--rules-for de"),
        ("--language de --rules-for de", "without --rules"),
    ],
)
def test_bad_flags_are_refused(curate, flags, said):
    curate("filter", TEXTS, *flags.split()).refused(said)


def test_settings_take_what_yaml_and_the_form_give():
    limits = {"c4.policy": False, "c4.line_words": 5}
    settings = FilterSettings(language=[False, "EN", "he"], rules="c4", limits=limits)
    assert settings.language == ("en", "he", "no")
    assert FilterSettings(language=False).language == ("no",)
    assert "c4.policy" not in settings.limits_in_force
    assert settings.limits_in_force["c4.line_words"] == 5
    assert FilterSettings(**settings.model_dump(mode="json")) == settings
    assert "limits" in form_schema(JOBS["filter"])["definitions"]["FilterSettings"]["properties"]
    assert len(CODES) <= 256  # each is stored as a byte


@pytest.mark.parametrize(("label", "code"), [("eng", "en"), ("zho", "zh"), ("hin", "hi")])
def test_real_pages_have_their_labelled_language(kept, shared_data, label, code):
    with gzip.open(shared_data / "web/hplt.jsonl.gz") as lines:
        pages = list(map(json.loads, lines))
    texts = {page["id"]: page["text"] for page in pages if page["language_is_right"]}
    labelled = {name for name in texts if name.startswith(label)}
    assert len(labelled ^ {*kept("--language", code, source=texts)}) <= 0.01 * len(labelled)
