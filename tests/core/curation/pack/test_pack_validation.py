"""What is held out, and the inputs that would leak."""

import random

import pytest
import tiny


def grams(text):
    words = text.split()
    return set(zip(*(words[n:] for n in range(5)), strict=False))


def with_relatives():
    """Twins, chains of edits, and passages that two documents share."""
    texts, rng = tiny.documents(60, words=(100, 140)), random.Random(999)
    for number, text in enumerate(list(texts.values())[:20]):
        texts[f"twin-{number}"] = text
    for number in range(20):
        words = rng.choices(tiny.WORDS, k=300)
        for step in range(5):  # each is a copy of its neighbours alone
            texts[f"chain-{number}-{step}"] = " ".join(words[: 300 - rng.randint(0, 3)])
            for place in range(6 + 8 * step, 290, 32):
                words[place] = f"new{rng.random()}".replace(".", "")
        shared, *own = tiny.documents(3, 100 + number, (60, 70)).values()
        texts |= {f"with-{number}-{n}": f"{one} {shared}" for n, one in enumerate(own)}
        texts[f"shared-{number}"] = shared
        # `dedup` keeps the note, as the only document that holds it is a copy itself.
        page, note = rng.choices(tiny.WORDS, k=300), rng.choices(tiny.WORDS, k=25)
        each = {"page": page, "noted": page[:250] + note, "note": note}
        texts |= {f"{kind}-{number}": " ".join(own) for kind, own in each.items()}
    return texts


@pytest.mark.parametrize("seed", range(3))
def test_no_copy_crosses_between_the_splits(seed, pack, write, small_parts):
    texts = with_relatives()
    packed = pack(write("a.jsonl", texts), "--validation", 0.25, "--seed", seed)
    train, held, left_out = packed.names(), packed.names("validation"), packed.left_out()
    assert sorted([*train, *held, *left_out]) == sorted(texts)
    sets = {name: grams(text) for name, text in texts.items()}

    def has_a_copy(name, others):
        own, pairs = sets[name], (sets[other] for other in others)
        return any(len(own & one) >= 0.8 * min(len(own), len(one)) for one in pairs)

    assert not [name for name in held if has_a_copy(name, train)]
    assert all(has_a_copy(name, texts.keys() - {name}) for name in left_out)
    assert {name.split("-")[0] for name in held} >= {"doc", "chain", "with"}


def test_each_source_gives_its_share_and_none_of_it_repeats(pack, write, own_ids, megatron):
    inputs = {f"{n}.jsonl": tiny.documents(count, n) for n, count in enumerate((300, 100, 50))}
    paths = [write(name, texts) for name, texts in inputs.items()]
    packed = pack(*paths, "--weights", "1,1,0", "--tokens", "60k", "--validation", 0.1)
    rows, held = packed.rows("validation"), packed.names("validation")
    assert len(set(held)) == len(held) and set(held).isdisjoint(packed.names())
    for (name, texts), share in zip(inputs.items(), (0.1, 0.1, 0), strict=True):
        lengths = [len(own_ids(text)) for text in texts.values()]
        found = sum(len(row["ids"]) for row in rows if row["source"] == name)
        assert found == pytest.approx(share * sum(lengths), abs=share and max(lengths))
    dataset = megatron.IndexedDataset(str(packed.folder / "validation"))
    assert [one.tolist() for one in dataset[:]] == [row["ids"] for row in rows]
    assert packed.summary["validation_tokens"] == len(packed.tokens("validation"))


def test_a_corpus_of_one_text_cannot_be_split(attempt, write):
    path = write("a.jsonl", dict.fromkeys("abc", "one and the same text in each of them"))
    attempt(path, "--validation", 0.3).refused("No tokens are left")


@pytest.fixture
def folder_of(write, tmp_path):
    def folder_of(names):
        for number, name in enumerate(names.split()):
            write(f"data/{name}", tiny.documents(3, number))
        return tmp_path / "data"

    return folder_of


@pytest.mark.parametrize(
    "names",
    [
        "train.jsonl test.jsonl",
        "en/train-00000-of-00002-9564e8b0.jsonl en/validation-00000-of-00001-ab12.jsonl",
        "gsm8k_train.jsonl gsm8k_test.jsonl",
        "c4-train.00000-of-01024.json c4-validation.00000-of-00008.json",
        "train/00.jsonl val.jsonl",
        "split=train/0.jsonl split=test/0.jsonl",
        "Train/pos/1.txt Test/pos/1.txt",
        "ptb.train.txt ptb.valid.txt",
    ],
)
def test_a_test_split_beside_the_training_split_is_refused(names, attempt, pack, folder_of):
    refusal = attempt(folder := folder_of(names))
    refusal.refused("training split", "--all-splits")
    files = {row["file"] for row in pack(refusal.err.split("'")[1]).rows()}
    assert files == {str(folder / names.split()[0])}
    assert len({row["file"] for row in pack(folder, "--all-splits").rows()}) == 2


@pytest.mark.parametrize(
    "names",
    [
        "train/run.py train/notes.txt test/test_run.py test/expected.txt",
        "docs/training.md docs/testing.md train_log.txt test_requirements.txt",
        "constraints.jsonl latest.jsonl trains.jsonl devices.jsonl",
        "test.jsonl validation.jsonl",
    ],
)
def test_other_names_raise_no_alarm(names, pack, folder_of):
    assert pack(folder_of(names)).names()


def test_a_saved_datasets_splits_are_known_after_cleaning(attempt, pack, cli, tmp_path):
    from datasets import Dataset, DatasetDict

    texts = {name: [*tiny.documents(5, n).values()] for n, name in enumerate(("train", "test"))}
    splits = DatasetDict({name: Dataset.from_dict({"text": own}) for name, own in texts.items()})
    splits.save_to_disk(tmp_path / "saved")
    assert cli("dedup", tmp_path / "saved", "--out", tmp_path / "clean").code == 0
    attempt(tmp_path / "saved").refused(tmp_path / "saved/train")
    attempt(tmp_path / "clean").refused(train := tmp_path / "clean/corpus/train")
    assert len(pack(train).names()) == 5


def test_an_order_and_the_splits_in_it_are_known_jobs_later(
    attempt, pack, cli, tiny_flags, tmp_path
):
    (tmp_path / "in").mkdir()
    for seed, name in enumerate(("train", "test")):
        tiny.write_corpus(tmp_path / f"in/{name}.jsonl", tiny.documents(5, seed))
    assert cli("order", tmp_path / "in", "--out", tmp_path / "ordered", *tiny_flags).code == 0
    assert cli("trim", tmp_path / "ordered", "--out", tmp_path / "trimmed").code == 0
    attempt(tmp_path / "trimmed").refused("test.jsonl with train.jsonl", "--all-splits")
    assert pack(tmp_path / "trimmed", "--all-splits").summary["order"] == "kept"
