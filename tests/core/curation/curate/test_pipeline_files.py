"""A pipeline's file as people type it, and its faults."""

import pipelines
import pytest

PLAIN = """\
sources:
  web: {inputs: [web/]}
steps:
  - dedup: {threshold: 0.5, keep_by: score}
  - trim: {}
"""


@pytest.fixture
def typed(cli, direct, sources, tmp_path):
    def run(text, encoding="utf-8", out="out"):
        (path := tmp_path / "pipeline.yaml").write_bytes(text.encode(encoding))
        return cli("curate", path, "--out", tmp_path / out, "--json")

    return run


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN.replace("\n", "\r\n"), "utf-16"),
        (PLAIN.replace("{inputs: [web/]}", "web").replace("trim: {}", "trim"), "utf-8-sig"),
        (PLAIN.replace("keep_by", "--keep-by").replace("trim: {}", "Trim:"), "utf-8"),
        (
            PLAIN.replace("sources", "Sources").replace("0.5", "'0.5'").replace("[web/]", "web/*"),
            "utf-8",
        ),
    ],
)
def test_other_spellings_give_the_same(text, encoding, typed, tmp_path):
    assert typed(PLAIN, out="plain").code == typed(text, encoding).code == 0
    assert pipelines.result(tmp_path / "out") == pipelines.result(tmp_path / "plain")


def test_every_fault_is_named_before_any_work(typed, tmp_path):
    text = """\
source: {}
sources:
  web: {inputs: [wbe/], wieght: 2}
  ../up: web
  gone: nowhere.jsonl
steps:
  - dedupe: {}
  - dedup: {treshold: 0.9, sources: [wbe]}
  - trim: {min_words: 0, workers: 2}
  - decontaminate: {}
  - decontaminate: {data: missing.jsonl}
  - pack: {}
  - order: {sources: [web]}
  - dedup:
    threshold: 0.9
pack:
"""
    typed(text).refused(
        "source: there is no key 'source'. Did you mean sources?",
        "sources.web.wieght: there is no setting 'wieght'. Did you mean weight?",
        "wbe does not exist",
        "sources.../up: a name takes only",
        "nowhere.jsonl does not exist",
        "step 1: there is no step 'dedupe'. Did you mean dedup?",
        "step 2 (dedup).treshold",
        "there is no source 'wbe'",
        "step 3 (trim).min_words",
        "--workers",
        "step 4 (decontaminate).data",
        "missing.jsonl",
        "step 6: pack is a key of its own",
        "order takes all sources",
        "step 8: give one name, with its flags indented",
        "pack.tokenizer",
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no pipeline"),
        ("sources: [web]\nsteps: [dedup]", "under its name"),
        ("sources: {web: web}", "nothing to do"),
        ("sources: {no: web}\nsteps: [dedup]", "in quotes"),
        ("sources: {web: web, web: books}\nsteps: [dedup]", "given twice"),
        ("sources: {web: web}\nsteps: {dedup: {}}", "a dash before each"),
        ("sources: {web: web}\nsteps: [dedup: {sources: []}]", "at least one"),
        ("sources: {web: web}\nsteps: [dedup: {text_field: body}]", "give text_field to a source"),
        ("sources: {web: web}\nsteps: [dedup: {keep_by: a}, dedup: {keep_by: b}]", "Choose one"),
        ("sources: {a: web, b: {inputs: books, id_field: text}}\nsteps: [order]", "same id_field"),
        ("sources: {web: web}\nsteps: [dedup]\npack: {tokenizer: ./none}", "none"),
    ],
)
def test_a_fault_is_explained_and_nothing_is_read(text, words, typed, written):
    typed(text).refused(words)
    assert not written
