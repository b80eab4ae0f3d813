import copy

import pytest
import torch
from torch import nn

from nearfield.core.checkpoints import IncompleteImport
from nearfield.storage import InputError


def randomised(module):
    for tensor in module.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    return module


def holder(**parts):
    module = nn.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


def body():
    blocks = (holder(dense=nn.Linear(4, 4), norm=nn.BatchNorm1d(4)) for _ in range(11))
    return randomised(holder(embed=nn.Embedding(9, 4), layer=nn.ModuleList(blocks)))


def under(prefix, module):
    return {prefix + name: tensor for name, tensor in module.state_dict().items()}


def assert_same(first, second):
    states = [
        {n: t for n, t in m.state_dict().items() if "tracked" not in n} for m in (first, second)
    ]
    torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.parametrize("prefix", ["", "module.", "model.0.auto_model.", "_orig_mod.bert."])
@pytest.mark.parametrize("inside", [False, True])
def test_the_prefix_is_inferred_on_either_side(prefix, inside, load):
    source, target = body(), body()
    state = {n.replace("layer.", "layer._orig_mod."): t for n, t in under(prefix, source).items()}
    account = load(state, holder(roberta=target) if inside else target)
    assert_same(source, target)
    assert (len(account.loaded), account.unused, len(account.passed_over)) == (67, [], 11)


def test_a_head_and_a_root_parameter_stand_outside_the_prefix(load):
    def whole(name):
        parts = {name: body(), "head": nn.Linear(4, 2), "scale": nn.Parameter(torch.ones(4))}
        return randomised(holder(**parts))

    source, target = whole("bert"), whole("encoder")
    target.encoder.scale = nn.Parameter(torch.ones(4))
    account = load(under("module.", source), target, allow_partial=True)
    assert_same(source.head, target.head)
    assert list(account.sources.values()).count("module.scale") == 1
    assert (len(account.missing), account.unused) == (1, [])
    assert torch.equal(source.scale, target.scale)


@pytest.mark.parametrize("names", [("teacher.", "student."), ("", "ema.")])
def test_two_copies_need_a_prefix(names, load):
    copies, target = [body(), body()], body()
    state = under(names[0], copies[0]) | under(names[1], copies[1])
    with pytest.raises(InputError, match="--prefix") as refusal:
        load(state, target)
    assert all(f"'{name}'" in str(refusal.value) for name in names)
    for name, source in zip(names, copies, strict=True):
        assert len(load(state, target, prefix=name.rstrip(".")).unused) == 67
        assert_same(source, target)
    del state[f"{names[1]}embed.weight"]
    assert load(state, target, prefix=names[1], allow_partial=True).missing == ["embed.weight"]


def test_an_ema_copy_beside_the_wrapper_is_not_overlooked(load):
    with pytest.raises(InputError, match=r"'model\.', 'model_ema\.'"):
        load({"model": body().state_dict(), "model_ema": body().state_dict()}, body())


def test_two_names_for_one_copy_need_none(load):
    source, target = body(), body()
    load(under("model.", source) | under("encoder.", source), target)
    assert_same(source, target)


def test_two_places_in_the_model_need_a_target_prefix(load):
    source, target = body(), holder(query=body(), passage=body())
    with pytest.raises(InputError, match="--target-prefix"):
        load(source.state_dict(), target)
    load(source.state_dict(), target, target_prefix="passage", allow_partial=True)
    assert_same(source, target.passage)


def test_gamma_and_beta(load):
    source, target = body(), body()
    state = {
        name.replace("norm.weight", "norm.gamma").replace("norm.bias", "norm.beta"): tensor
        for name, tensor in source.state_dict().items()
    }
    assert load(state, target).unused == []
    assert_same(source, target)


def test_tied_weights(load):
    target = holder(embed=nn.Embedding(9, 4), head=nn.Linear(4, 9, bias=False))
    target.head.weight = target.embed.weight
    for names in (["embed"], ["head"], ["embed", "head"]):
        weight = torch.rand(9, 4)
        assert load({f"{name}.weight": weight.clone() for name in names}, target).unused == []
        assert torch.equal(target.head.weight, weight)
    with pytest.raises(IncompleteImport, match="ties"):
        load({"embed.weight": weight, "head.weight": weight + 1}, target)


def test_other_names_are_suggested_and_renamed(load):
    source, target = body(), body()
    state = {
        n.replace("layer", "blocks").replace("dense", "fc"): t for n, t in under("", source).items()
    }
    with pytest.raises(IncompleteImport) as refusal:
        load(state, target)
    assert refusal.value.account.suggestions["layer.10.dense.weight"] == "blocks.10.fc.weight"
    load(state, target, rename=["blocks.{n}.fc=layer.{n}.dense", "blocks=layer"])
    assert_same(source, target)
    for pattern, words in (("block=layer", "changes no name"), ("blocks.{n}=x", "both become")):
        with pytest.raises(InputError, match=words):
            load(state, target, rename=[pattern])
    with pytest.raises(ValueError, match="left of"):
        load(state, target, rename=["blocks=layer.{n}"])


def test_an_incomplete_import_changes_nothing_unless_allowed(load):
    state, target = body().state_dict(), body()
    before = copy.deepcopy(target)
    state["embed.weight"], state["extra"] = torch.ones(10, 4), state.pop("layer.3.dense.weight")
    state["layer.0.dense.bias"] = torch.ones(4, dtype=torch.int8)
    with pytest.raises(IncompleteImport) as refusal:
        load(state, target)
    account = refusal.value.account
    assert (account.missing, account.unused) == (["layer.3.dense.weight"], ["extra"])
    assert [(one.expected, one.found) for one in account.mismatched] == [
        ((9, 4), (10, 4)),
        ((4,), (4,)),
    ]
    assert_same(before, target)
    targets = body(), body(), body()
    for module, seed in zip(targets, (1, 1, 2), strict=True):
        load(state, module, allow_partial=True, seed=seed)
    assert_same(*targets[:2])
    assert not torch.equal(targets[0].embed.weight, targets[2].embed.weight)
    with pytest.raises(IncompleteImport):  # nothing at all is no part
        load({"other": torch.ones(1)}, target, allow_partial=True)
