"""Checkpoints, saved networks, and the missing extra."""

import importlib
import sys

import pytest

import pacbayes as pb

torch = pytest.importorskip("torch")
pbt = pytest.importorskip("pacbayes.torch")
nn, TensorDataset = torch.nn, torch.utils.data.TensorDataset

QUICK = {"epochs": 3, "draws": 100}
RECIPES = [(pbt.fit, {"prior_epochs": 3, **QUICK}), (pbt.fit_recursive, {"stages": 2, **QUICK})]


@pytest.fixture
def few(digits):
    return TensorDataset(*digits[:150])


@pytest.mark.parametrize("stop_after", [3, 6])
@pytest.mark.parametrize(("recipe", "options"), RECIPES)
def test_a_resumed_run_equals_an_uninterrupted_one(
    few, mlp, tmp_path, monkeypatch, recipe, options, stop_after
):
    from pacbayes.torch._trainer import Checkpoint

    module, path = mlp(nn.BatchNorm1d(16), nn.Dropout()), tmp_path / "run.safetensors"
    whole = recipe(module, few, rng=3, **options)
    saves, save = [], Checkpoint.save

    def interrupted(*args):
        save(*args)
        saves.append(args[1:3])
        if len(saves) == stop_after:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        recipe(module, few, rng=3, checkpoint=path, **options)
    restarted = mlp(nn.BatchNorm1d(16), nn.Dropout())
    assert recipe(restarted, few, checkpoint=path, **options).certificate == whole.certificate
    assert len(saves) == len(set(saves)) == 7


def test_a_checkpoint_serves_only_its_own_run(few, mlp, tmp_path):
    def partly_frozen(dropout=0.5):
        module = mlp(nn.Dropout(dropout))
        module[0].requires_grad_(False)
        return module

    module, path = partly_frozen(), tmp_path / "run.safetensors"
    options = {"prior_epochs": 1, "rng": 0, "checkpoint": path, **QUICK}
    pbt.fit(module, few, **options)
    content, reordered = path.read_bytes(), TensorDataset(*few[torch.arange(150).flip(0)])
    for network, rows, change, message in [
        (module, reordered, {}, "rows"),
        (module, few, {"rng": 1}, "seed, split"),
        (module, few, {"prior_share": 0.1}, "prior_share"),
        (mlp(), few, {}, "architecture"),
        (partly_frozen(), few, {}, "frozen weights"),
        (partly_frozen(0.2), few, {}, "layer settings"),
    ]:
        with pytest.raises(pb.InputError, match=f"differs in: {message}"):
            pbt.fit(network, rows, **options | change)
    assert path.read_bytes() == content
    path.write_bytes(content[:-9])
    with pytest.raises(pb.InputError, match="damaged"):
        pbt.fit(module, few, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize(("recipe", "options"), [*RECIPES, (pbt.certify, {})])
def test_a_saved_network_predicts_alike(few, mlp, tmp_path, recipe, options, dtype):
    result = recipe(mlp(nn.BatchNorm1d(16)).to(dtype), few, rng=0, **options)
    result.save(tmp_path)
    loaded = pbt.CertifiedNetwork.load(tmp_path, mlp(nn.BatchNorm1d(16)).to(dtype))
    x = few.tensors[0]
    assert loaded.certificate == result.certificate
    assert torch.equal(loaded.predict(x.numpy(), rng=1), result.predict(x, rng=1))
    loaded.save(tmp_path / "again")
    assert pbt.CertifiedNetwork.load(tmp_path / "again", mlp(nn.BatchNorm1d(16)).to(dtype))


def test_load_refuses_another_model_or_architecture(few, mlp, tmp_path):
    for name in "ab":
        pbt.certify(mlp(nn.LeakyReLU(0.1)), few).save(tmp_path / name)
    with pytest.raises(pb.InputError, match="Tanh"):
        pbt.CertifiedNetwork.load(tmp_path / "a", mlp(nn.Tanh()))
    with pytest.raises(pb.InputError, match=r"negative_slope = 0\.1"):
        pbt.CertifiedNetwork.load(tmp_path / "a", mlp(nn.LeakyReLU(0.2)))
    (tmp_path / "b/model.safetensors").replace(tmp_path / "a/model.safetensors")
    with pytest.raises(pb.InputError, match="not the model"):
        pbt.CertifiedNetwork.load(tmp_path / "a", mlp(nn.LeakyReLU(0.1)))
    with pytest.raises(pb.InputError, match="Cannot read"):
        pbt.CertifiedNetwork.load(tmp_path / "b", mlp())


@pytest.mark.parametrize("absent", ["torch", "safetensors"])
def test_a_missing_extra_names_its_install_command(monkeypatch, absent):
    monkeypatch.setitem(sys.modules, absent, None)
    monkeypatch.delitem(sys.modules, "pacbayes.torch")
    with pytest.raises(ImportError, match=rf"{absent} is not installed.*pip install .*\[torch\]"):
        importlib.import_module("pacbayes.torch")
