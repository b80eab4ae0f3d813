"""The default model is not used on a script that it cannot read."""

import json

import pytest
import tiny
from transformers import AutoTokenizer

from nearfield import flows
from nearfield.core.embed import embedding
from nearfield.core.embed.scripts import check_scripts, unread_scripts
from nearfield.core.embed.settings import DEFAULT_MODEL
from nearfield.core.models.locating import locate_tokenizer
from nearfield.core.retrieval import KnnSettings, embed
from nearfield.flows.retrieval import map_corpus
from nearfield.flows.running import running
from nearfield.storage import InputError, open_result
from nearfield.storage.warning_log import collecting_warnings

pytestmark = pytest.mark.usefixtures("direct")

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SENTENCES = {
    "Cyrillic": "Сегодня хорошая погода, и после работы мы пойдём гулять в большой парк.",
    "CJK": "今天的天气很好。我们下班以后去公园散步。",
    "Devanagari": "आज मौसम अच्छा है और हम काम के बाद बगीचे में घूमने जाएंगे।",
    "Hangul": "오늘은 날씨가 좋아서 우리는 공원에 산책하러 갑니다.",
    "Arabic": "الطقس جميل اليوم وسوف نذهب إلى الحديقة بعد العمل",
    "Georgian": "დღეს კარგი ამინდია და ჩვენ პარკში მივდივართ",
    "Tamil": "இன்று வானிலை நன்றாக இருக்கிறது நாங்கள் பூங்காவுக்கு செல்கிறோம்",
}


def russian(count):
    return {f"ru{n}": f"{n}. {SENTENCES['Cyrillic']} " * 3 for n in range(count)}


@pytest.fixture
def run(cli, model, tokenizer, tmp_path, monkeypatch):
    """With the tiny model, which knows only Latin letters, under the default's name."""
    locate = embedding.locate_model
    monkeypatch.setattr(
        embedding,
        "locate_model",
        lambda name, *rest: locate(name.replace(DEFAULT_MODEL, str(model))),
    )

    def run(name, texts, *flags):
        source = tiny.write_corpus(tmp_path / "corpus.jsonl", texts)
        if name == "negatives":
            pairs = ({"query": text[:30], "positive": text} for text in texts.values())
            source.write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
        else:
            flags += ("--tokenizer", tokenizer)
        return cli(name, source, "--out", tmp_path / "out", "--json", "--devices", "cpu", *flags)

    return run


@pytest.mark.parametrize(
    "command", ["knn", "knn --dry-run", "index", "order", "dedup --semantic 0.9", "negatives"]
)
def test_a_job_stops_before_it_embeds(run, tmp_path, command):
    name, *flags = command.split()
    run(name, russian(6), *flags).refused("Cyrillic", MULTILINGUAL, DEFAULT_MODEL)
    assert not list(tmp_path.glob("out/**/vectors/*"))


@pytest.mark.parametrize("name", ["knn", "negatives"])
def test_a_named_model_warns_and_its_result_is_not_refused(run, name):
    named = run(name, russian(6), "--model", DEFAULT_MODEL)
    assert named.code == 0 and named.err.count("Warning: The model cannot read") == 1
    again = run(name, russian(6))
    assert again.code == 0 and again.err.count("Warning: The model cannot read") == 1
    assert "embed:" not in again.err and "differ" not in again.err
    run(name, russian(7)).refused("Cyrillic")


def test_foreign_queries_stop_negatives_before_the_passages(run, cli, tmp_path):
    pairs = zip(russian(6).values(), tiny.documents(6).values(), strict=True)
    lines = (json.dumps({"query": query, "positive": text}) for query, text in pairs)
    (source := tmp_path / "pairs.jsonl").write_text("\n".join(lines))
    cli("negatives", source, "--out", tmp_path / "out").refused("Cyrillic")
    assert not list(tmp_path.glob("out/vectors/*"))


def test_negatives_name_the_default_model(run, tmp_path):
    assert run("negatives", tiny.documents(6)).code == 0
    record = json.loads((tmp_path / "out" / "negatives.json").read_text())
    assert record["settings"]["model"] == DEFAULT_MODEL
    assert DEFAULT_MODEL in (tmp_path / "out" / "report.html").read_text()
    assert "differ" not in run("negatives", tiny.documents(6)).err


def test_embed_stops_unless_the_model_is_named(run):
    with pytest.raises(InputError, match=f"Cyrillic.*{MULTILINGUAL}"):
        embed(russian(2).values(), device="cpu")
    with collecting_warnings() as said:
        assert len(embed(russian(2).values(), DEFAULT_MODEL, device="cpu")) == 2
    assert "cannot read the script" in said.messages[0]


def test_a_few_foreign_pages_only_warn(run, tmp_path):
    assert "script" not in run("index", tiny.documents(20)).err
    summary = run("index", tiny.documents(20) | russian(3)).json
    assert summary["embedded"] and "cannot read the script" in summary["warnings"][-1]
    assert open_result(tmp_path / "out").manifest.settings["model"] == DEFAULT_MODEL


def test_a_form_that_sends_every_default_names_no_model(run, tokenizer, tmp_path):
    fields = KnnSettings.model_json_schema()["properties"]
    sent = {name: field["default"] for name, field in fields.items()}
    sent |= {"tokenizer": str(tokenizer), "devices": "cpu"}
    source = tiny.write_corpus(tmp_path / "ru.jsonl", russian(6))
    with pytest.raises(InputError, match="default model cannot read"):
        flows.refresh([str(source)], tmp_path / "out", sent)


@pytest.mark.parametrize("english", [0, 8])
def test_a_map_of_the_documents_that_the_model_reads(english, model, tokenizer, tmp_path):
    quoting = {"quote": " ".join([*list(tiny.documents(10).values()), "погода"])} if english else {}
    plain = tiny.documents(english) | quoting
    source = tiny.write_corpus(tmp_path / "c.jsonl", {"empty": ""} | russian(3) | plain)
    named = {"model": str(model), "tokenizer": str(tokenizer), "devices": "cpu", "unit": "document"}
    with running("knn", tmp_path / "map", KnnSettings(**named)) as run, flows.no_server():
        map_corpus(run, [str(source)], only_readable=True)
    result = open_result(run.root)
    assert [result.chunk(n).document_id for n in range(len(result))] == ([*plain] or ["ru0"])


def test_documents_that_the_model_cannot_read_are_no_paraphrases(run):
    words = SENTENCES["Cyrillic"].split()
    texts = {f"ru{n}": " ".join(words[n:] + words[:n]) for n in (0, 4, 8)}
    summary = run("dedup", tiny.documents(20) | texts, "--semantic", 0.9999).json
    assert summary["kept"] == 23 and "not compared by meaning" in " ".join(summary["warnings"])


def test_a_search_in_another_script_warns(cli, built):
    assert "cannot read the script" in cli("search", built, SENTENCES["CJK"]).err


def test_the_model_that_is_named_reads_the_script():
    class Model:
        tokenizer = AutoTokenizer.from_pretrained(locate_tokenizer(DEFAULT_MODEL))

    readers = {}
    for script, text in SENTENCES.items():
        with pytest.raises(InputError, match=script) as raised:
            check_scripts([text], Model, is_default=True)
        name = str(raised.value).partition("such as ")[2].partition(". ")[0]
        readers.setdefault(name, []).append(text)
    assert readers["sentence-transformers/LaBSE"] == [SENTENCES["Tamil"]]
    multilingual = AutoTokenizer.from_pretrained(locate_tokenizer(MULTILINGUAL))
    assert unread_scripts(readers[MULTILINGUAL], multilingual) == {}
    latin = ["Größere Straßen, çocuk ığdır", "let λ = 2π·µ  # ┌──┐ 👍🏽", "def f(x): return x**2"]
    assert unread_scripts(latin, Model.tokenizer) == {}
