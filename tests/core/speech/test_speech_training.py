"""The samplers and the iterable dataset, in real loaders, ranks and trainers."""

import json
import subprocess
import sys
from itertools import islice
from types import SimpleNamespace

import lhotse
import numpy as np
import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lhotse.dataset import DynamicCutSampler, IterableDatasetWrapper
from places import SUPPORT
from torch.utils.data import DataLoader, DistributedSampler
from torchdata.stateful_dataloader import StatefulDataLoader

from nearfield.core.speech import (
    IterableBatches,
    PlanSampler,
    SemiSortBatchSampler,
    get_semi_sorted_batch_sampler,
)
from nearfield.storage import InputError

pytestmark = [pytest.mark.usefixtures("direct"), pytest.mark.filterwarnings("ignore:.*set_vital")]
COUNT = 120
ITEMS = range(COUNT)


@pytest.fixture
def plan(batches, tmp_path):
    assert batches(
        tiny.speech_corpus(tmp_path / "data", COUNT), "--max-duration", 3, "--world-size", 2
    ).json
    return tmp_path / "plan"


class Cuts:
    def __getitem__(self, cuts):
        return [(cut.id, cut.dataloading_info) for cut in cuts]


def flat(batches):
    return [item for batch in batches for item in batch]


def in_epoch(plan, epoch, *ranks):
    sampler = PlanSampler(plan, *ranks)
    sampler.set_epoch(epoch)
    return list(sampler)


def make_loader(kind, stateful, workers, plan, *ranks):
    """Returns the loader, and the thing that takes `set_epoch`."""
    sampler, loader = PlanSampler(plan, *ranks), StatefulDataLoader if stateful else DataLoader
    options = {"num_workers": workers, "collate_fn": list}
    if kind == "map":
        return loader(ITEMS, batch_sampler=sampler, **options), sampler
    dataset = IterableBatches(ITEMS, sampler)
    return loader(dataset, batch_size=None, **options), dataset


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stateful", [False, True])
@pytest.mark.parametrize("kind", ["map", "iterable"])
def test_a_resume_counts_what_was_consumed(plan, kind, stateful, workers):
    expected, seen, state = in_epoch(plan, 3, 1, 2), [], None
    for steps in (3, 0, 2, None):
        loader, source = make_loader(kind, stateful, workers, plan, 1, 2)
        keeper = loader if stateful else source
        if state:
            keeper.load_state_dict(state)
        source.set_epoch(3)
        seen += islice(loader if stateful else source.track(loader), steps)
        state = keeper.state_dict()
    assert seen == expected
    source.set_epoch(4)
    assert list(loader) == in_epoch(plan, 4, 1, 2)
    # A state from the very end does not hold back the next epoch.
    loader, source = make_loader(kind, stateful, workers, plan, 1, 2)
    (loader if stateful else source).load_state_dict(state)
    source.set_epoch(4)
    assert list(loader) == in_epoch(plan, 4, 1, 2)


def test_any_history_of_world_sizes_sees_each_utterance_once(plan):
    @settings(max_examples=60)
    @given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 2)), max_size=3), st.integers(1, 5))
    def check(stops, last):
        seen, state = [], PlanSampler(plan).state_dict()
        for ranks, steps in [*stops, (last, None)]:
            samplers = [PlanSampler(plan, rank, ranks) for rank in range(ranks)]
            for sampler in samplers:
                sampler.load_state_dict(json.loads(json.dumps(state)))
            taken = [list(islice(sampler, steps)) for sampler in samplers]
            assert len(set(map(len, taken))) == 1 and all(flat(taken))
            seen, state = seen + flat(flat(taken)), samplers[-1].state_dict()
        assert sorted(seen) == list(ITEMS)

    check()


@pytest.mark.parametrize("worlds", [(2, 7), (4, 200), (3, 7, 11, 1), (8, 9, 9)])
def test_batches_of_one_resume_on_any_world_size(batches, tmp_path, caplog, worlds):
    assert batches(tiny.speech_corpus(tmp_path / "data", COUNT), "--batch-size", 1).code == 0
    state, seen = None, []
    for turn, world in enumerate(worlds, start=1):
        samplers = [PlanSampler(tmp_path / "plan", rank, world) for rank in range(world)]
        for sampler in samplers if state else ():
            sampler.load_state_dict(state)
        taken = [list(islice(one, None if turn == len(worlds) else 2)) for one in samplers]
        assert len(set(map(len, taken))) == 1 and set(map(len, flat(taken))) == {1}
        left, seen = COUNT - len(seen), seen + flat(flat(taken))
        state = samplers[0].state_dict()
    extra = -left % worlds[-1]
    assert sorted(seen) == sorted([*ITEMS, *flat(in_epoch(tmp_path / "plan", 0))[:extra]])
    assert not extra or f"repeats {extra}." in caplog.text


def test_what_cannot_resume_says_so(plan, batches, tmp_path):
    sampler = PlanSampler(plan, 0, 2)
    loader, dataset = make_loader("iterable", False, 1, plan)
    next(iter(loader))
    with pytest.raises(InputError, match="track"):
        dataset.state_dict()
    assert batches(tmp_path / "data").code == 0
    with pytest.raises(InputError, match="have changed"):
        PlanSampler(plan).load_state_dict(sampler.state_dict())


@pytest.mark.parametrize("audio", ["tones", "real"])
def test_real_ranks_stop_and_resume_on_another_world_size(request, batches, tmp_path, audio):
    if audio == "real":
        manifest = request.getfixturevalue("shared_data") / "speech" / "audio" / "fsdd.jsonl"
    else:
        manifest = tiny.speech_corpus(tmp_path / "data", COUNT)
    assert batches(manifest, "--max-duration", 3, "--world-size", 2).code == 0
    seen = []
    for ranks, steps in ((2, 5), (2 if audio == "tones" else 3, 1000)):
        command = [
            sys.executable,
            SUPPORT / "speech_rank.py",
            tmp_path / "plan",
            tmp_path,
        ]
        started = [
            subprocess.Popen(list(map(str, [*command, rank, ranks, steps])), stdout=subprocess.PIPE)
            for rank in range(ranks)
        ]
        try:
            taken = [
                json.loads(one.communicate(timeout=120)[0].splitlines()[-1]) for one in started
            ]
        finally:
            for process in started:
                process.kill()
        seen += flat(flat(taken))
    lines = manifest.read_text().splitlines()
    assert sorted(seen) == sorted(json.loads(line)["audio_filepath"] for line in lines)


@pytest.mark.parametrize("wrapper", [IterableBatches, IterableDatasetWrapper])
def test_persistent_workers_split_the_plan_and_move_on(plan, wrapper):
    dataset = wrapper(Cuts(), PlanSampler(plan, cuts=True), auto_increment_epoch=True)
    loader = DataLoader(dataset, batch_size=None, num_workers=2, persistent_workers=True)
    for epoch in range(2):
        expected = [[f"clips/{n}.wav" for n in batch] for batch in in_epoch(plan, epoch)]
        assert [[name for name, _ in batch] for batch in loader] == expected


def test_a_spawned_worker(plan):
    dataset = IterableBatches(ITEMS, PlanSampler(plan, 1, 2))
    loader = DataLoader(dataset, batch_size=None, num_workers=1, multiprocessing_context="spawn")
    assert list(loader) == in_epoch(plan, 0, 1, 2)


@pytest.mark.parametrize("reset", [False, True])
def test_reset_on_iter(plan, reset):
    dataset = IterableBatches(ITEMS, PlanSampler(plan), reset_on_iter=reset)
    assert next(iter(dataset)) == in_epoch(plan, 0)[0]
    assert list(dataset) == in_epoch(plan, 0)[0 if reset else 1 :]


def test_over_a_lhotse_sampler_of_webdataset_cuts(tmp_path, monkeypatch):
    from lhotse.dataset.webdataset import export_to_webdataset

    recordings = lhotse.RecordingSet.from_dir(tiny.speech_corpus(tmp_path, 16).parent, "*.wav")
    cuts = lhotse.CutSet.from_manifests(recordings)
    export_to_webdataset(
        cuts, str(tmp_path / "%d.tar"), shard_size=2, verbose=False, audio_format="wav"
    )
    shards = [str(path) for path in sorted(tmp_path.glob("*.tar"))]

    def sampler(rank=0, ranks=1):
        stored = lhotse.CutSet.from_webdataset(shards, shuffle_shards=True)
        return DynamicCutSampler(stored, max_cuts=4, rank=rank, world_size=ranks)

    with pytest.warns(UserWarning, match="split twice"):
        IterableBatches(Cuts(), sampler(1, 2))
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    ours, theirs = (
        kind(Cuts(), sampler(), True) for kind in (IterableBatches, IterableDatasetWrapper)
    )
    epochs = [list(ours), list(ours)]
    assert epochs == [list(theirs), list(theirs)] and epochs[0] != epochs[1]
    assert epochs[0][0][0][1] == {"rank": 2, "world_size": 3, "worker_id": None}
    ours.set_epoch(1)
    assert next(iter(ours)) == epochs[1][0]
    resumed = IterableBatches(Cuts(), sampler())
    resumed.load_state_dict(ours.state_dict())
    assert list(resumed) == epochs[1][1:]


LIGHTNING = """
import json, os, sys, lightning, torch
from torch.utils.data import DataLoader
from nearfield.core.speech import PlanSampler

class Items:
    def __getitem__(self, indices):
        return indices

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def train_dataloader(self):
        return DataLoader(Items(), sampler=PlanSampler(sys.argv[1]), batch_size=None)

    def training_step(self, batch):
        self.seen.append(batch)
        return self.layer(torch.ones(1)).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
store = torch.distributed.FileStore(sys.argv[1] + ".meeting", 2)
rank = int(os.environ["LOCAL_RANK"])
torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
model = Model()
options = {"accelerator": "cpu", "devices": 2, "strategy": "ddp", "barebones": True}
lightning.Trainer(max_epochs=2, **options).fit(model)
print(json.dumps(model.seen))
"""


def test_lightning_does_not_shard_it_again(plan, monkeypatch):
    started = []
    for rank in range(2):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        started.append(
            subprocess.Popen([sys.executable, "-c", LIGHTNING, plan], stdout=subprocess.PIPE)
        )
    try:
        seen = [json.loads(one.communicate(timeout=120)[0].splitlines()[-1]) for one in started]
    finally:
        for process in started:
            process.kill()
    assert seen == [in_epoch(plan, 0, rank, 2) + in_epoch(plan, 1, rank, 2) for rank in range(2)]


@pytest.mark.filterwarnings("ignore:.*(samples are repeated|epoch is empty)")
@settings(max_examples=200)
@given(st.integers(0, 90), st.integers(1, 8), st.integers(1, 7), st.booleans())
def test_semi_sorted_ranks_cover_the_data_whatever_the_global_state(count, ranks, size, drop_last):
    durations, epochs = np.random.default_rng(count).uniform(1, 20, count), []
    for rank in range(ranks):
        np.random.seed(rank)
        torch.manual_seed(rank)
        sampler = SemiSortBatchSampler(rank, ranks, durations, size, drop_last=drop_last)
        epochs.append(list(sampler))
        assert len(epochs[-1]) == len(sampler) == len(epochs[0])
    assert all(
        len(batch) == size if drop_last else 0 < len(batch) <= size for batch in flat(epochs)
    )
    kept = count - drop_last * (count % size)
    assert len(set(flat(flat(epochs)))) == kept
    assert len(flat(flat(epochs))) == kept + size * (len(flat(epochs)) - -(-kept // size))


def test_semi_sorted_order_and_warnings():
    durations = np.arange(12.0)[::-1]
    plain = SemiSortBatchSampler(1, 2, durations, 3, batch_shuffle=False, randomization_factor=0)
    assert isinstance(plain, DistributedSampler) and list(plain) == [[10, 8, 6], [4, 2, 0]]
    sampler, dropped = SemiSortBatchSampler(0, 1, durations, 5, drop_last=True), set()
    for epoch in range(30):
        sampler.set_epoch(epoch)
        dropped |= set(range(12)) - set(flat(sampler))
    assert len(dropped) > 9
    with pytest.warns(UserWarning, match="5 random samples are repeated"):
        list(SemiSortBatchSampler(0, 2, durations, 5))
    with pytest.warns(UserWarning, match="epoch is empty"):
        assert not list(SemiSortBatchSampler(0, 1, durations, 13, drop_last=True))
    with pytest.raises(ValueError, match="negative"):
        SemiSortBatchSampler(0, 1, durations, 1, randomization_factor=-0.1)


def test_the_factory_reads_nemos_keys():
    model, durations = SimpleNamespace(global_rank=1, world_size=2), list(range(1, 42))
    collection = SimpleNamespace(data=[SimpleNamespace(duration=one) for one in durations])
    dataset = SimpleNamespace(manifest_processor=SimpleNamespace(collection=collection))
    config = {"batch_size": 4, "shuffle": False, "drop_last": True}
    config |= {"randomization_factor": 0.5, "semi_sort_sampler_seed": 7}
    expected = list(SemiSortBatchSampler(1, 2, durations, 4, False, True, 0.5, 7))
    assert list(get_semi_sorted_batch_sampler(model, dataset, config)) == expected
    with pytest.raises(ValueError, match="needs durations"):
        get_semi_sorted_batch_sampler(model, [], config)
