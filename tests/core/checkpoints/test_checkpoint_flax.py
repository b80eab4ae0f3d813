"""Each kind of Flax layer against PyTorch's output, with random weights and biases."""

import numpy as np
import pytest
import torch
from flax import nnx
from torch import nn

from nearfield.core.checkpoints import (
    Fill,
    GRUCell,
    IncompleteImport,
    flax_rule,
    load_checkpoint,
    restore_flax,
)
from nearfield.storage import InputError

R = {"rngs": nnx.Rngs(0)}


@pytest.fixture
def load(tmp_path):
    def run(source, target, **options):
        torch.manual_seed(0)
        for name, tensor in source.eval().state_dict().items():
            tensor.copy_(torch.rand(tensor.shape) + (0.5 if "var" in name else -0.5))
        torch.save(source.state_dict(), tmp_path / "file")
        target.eval()
        return load_checkpoint(tmp_path / "file", target, **options)

    with torch.no_grad():
        yield run


def agree(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)


def channels_last(tensor):
    return tensor.movedim(1, -1).numpy()


@pytest.mark.parametrize("kernel", [(3,), (3, 2)])
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_convolutions(kernel, groups, load):
    source = (nn.Conv1d, nn.Conv2d)[len(kernel) - 1](4, 8, kernel, 2, 1, groups=groups)
    target = nnx.Conv(4, 8, kernel, 2, padding=1, feature_group_count=groups, **R)
    assert load(source, target).notes == []
    inputs = torch.randn(2, 4, *[8] * len(kernel))
    agree(target(channels_last(inputs)), channels_last(source(inputs)))


@pytest.mark.parametrize("kernel", [(3,), (3, 2)])
@pytest.mark.parametrize("transposed", [False, True])
def test_transposed_convolutions(kernel, transposed, load):
    source = (nn.ConvTranspose1d, nn.ConvTranspose2d)[len(kernel) - 1](4, 3, kernel, 2)
    strides = (2,) * len(kernel)
    target = nnx.ConvTranspose(
        4, 3, kernel, strides, padding="VALID", transpose_kernel=transposed, **R
    )
    load(source, target)
    inputs = torch.randn(2, 4, *[5] * len(kernel))
    agree(target(channels_last(inputs)), channels_last(source(inputs)))


def flatten(x):
    return x.reshape(len(x), -1)


@pytest.mark.parametrize("size", [(5,), (5, 4)])
def test_batch_norm_and_a_linear_after_a_flatten(size, load):
    conv, norm = ((nn.Conv1d, nn.BatchNorm1d), (nn.Conv2d, nn.BatchNorm2d))[len(size) - 1]
    width = 3 * int(np.prod(size))
    source = nn.Sequential(conv(2, 3, 1), norm(3), nn.Flatten(), nn.Linear(width, 4))
    layers = nnx.Conv(2, 3, (1,) * len(size), **R), nnx.BatchNorm(3, **R), flatten
    target = nnx.Sequential(*layers, nnx.Linear(width, 4, **R))
    with pytest.raises(InputError, match=r"--flatten layers\.3=CHANNELS"):
        load(source, target)
    load(source, target, flatten=["layers.3=1"])
    agree(target.layers[3].kernel[...], source[3].weight.T)
    assert load(source, target, flatten=["layers.3=3"]).notes == []
    inputs = torch.randn(2, 2, *size)
    agree(target(channels_last(inputs)), source(inputs))


class Text(nnx.Module):
    def __init__(self, rngs, epsilon=1e-5):
        self.embed = nnx.Embed(9, 4, rngs=rngs)
        self.norm = nnx.LayerNorm(4, epsilon=epsilon, rngs=rngs)
        self.head = nnx.Linear(4, 4, use_bias=False, rngs=rngs)
        self.shift = nnx.Param(np.zeros(4, np.float32))

    def __call__(self, ids):
        return self.head(self.norm(self.embed(ids))) + self.shift[...]


def test_embedding_layer_norm_and_a_root_parameter_through_the_command(load, cli, direct, tmp_path):
    source = nn.Sequential()
    source.embed, source.norm, source.head = (
        nn.Embedding(9, 4),
        nn.LayerNorm(4),
        nn.Linear(4, 4, False),
    )
    source.shift = nn.Parameter(torch.ones(4))
    assert "epsilon" in load(source, Text(epsilon=1e-6, **R)).notes[0]
    flags = "--into", f"{__name__}:Text", "--out", tmp_path / "out", "--json"
    assert len(cli("checkpoint", "import", tmp_path / "file", *flags).json["loaded"]) == 5
    restore_flax(tmp_path / "out", target := Text(**R))
    agree(target(np.arange(9)), source(torch.arange(9)) + source.shift)


def test_strided_same_padding_is_pointed_out(load):
    assert "SAME" in load(nn.Conv1d(2, 2, 3, 2), nnx.Conv(2, 2, (3,), 2, **R)).notes[0]


@pytest.mark.parametrize("cell", [nnx.LSTMCell, nnx.OptimizedLSTMCell])
def test_an_lstm_cell(cell, load):
    load(source := nn.LSTMCell(3, 4), target := cell(3, 4, **R))
    inputs, h, c = torch.randn(2, 3), torch.randn(2, 4), torch.randn(2, 4)
    carry, _ = target((c.numpy(), h.numpy()), inputs.numpy())
    agree(carry[::-1], torch.stack(source(inputs, (h, c))))


@pytest.mark.parametrize(("kind", "cell"), [(nn.LSTM, nnx.LSTMCell), (nn.GRU, GRUCell)])
def test_two_layers_in_both_directions(kind, cell, load):
    def both(width):
        return nnx.Bidirectional(*(nnx.RNN(cell(width, 4, **R)) for _ in "fb"))

    source = kind(3, 4, num_layers=2, bidirectional=True, batch_first=True)
    target = nnx.Sequential(both(3), both(8))
    assert load(source, target).unused == []
    inputs = torch.randn(2, 5, 3)
    agree(target(inputs.numpy()), source(inputs)[0])


def test_the_stock_gru_cell_never_drops_a_bias(load, tmp_path):
    source, target = nn.GRUCell(3, 4), nnx.GRUCell(3, 4, **R)
    with pytest.raises(IncompleteImport, match=r"nearfield\.core\.checkpoints\.GRUCell"):
        load(source, target)
    assert load(source, target, allow_partial=True).unused == ["bias_ih"]
    source.bias_hh[8:] = 0
    torch.save(source.state_dict(), tmp_path / "file")
    load_checkpoint(tmp_path / "file", target)
    inputs, h = torch.randn(2, 3), torch.randn(2, 4)
    agree(target(h.numpy(), inputs.numpy())[0], source(inputs, h))


def test_layers_and_biases_that_the_module_lacks(load):
    deeper = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 5))
    for source, target, left in (
        (deeper, nnx.Sequential(nnx.Linear(3, 4, **R)), ["1.weight", "1.bias"]),
        (deeper[0], nnx.Linear(3, 4, use_bias=False, **R), ["bias"]),
    ):
        with pytest.raises(IncompleteImport, match="body"):
            load(source, target)
        assert load(source, target, allow_partial=True).unused_body == left


def test_a_users_own_rule(load):
    class Slope(nnx.Module):
        def __init__(self):
            self.halves = nnx.Param(np.zeros((1, 3), np.float32))

    flax_rule(Slope)(lambda layer: [Fill(layer.halves, {"weight": (3,)}, lambda w: w[None] / 2)])
    load(source := nn.PReLU(3), target := Slope())
    agree(2 * target.halves[0], source.weight)
