"""Rows, loaders, groups and losses as people have them."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import pacbayes as pb

torch = pytest.importorskip("torch")
pbt = pytest.importorskip("pacbayes.torch")
nn, data = torch.nn, torch.utils.data
TensorDataset, DataLoader = data.TensorDataset, data.DataLoader
QUICK = {"prior_epochs": 1, "epochs": 1, "draws": 50, "rng": 0}


class Bag(nn.Module):
    def __init__(self, masked=True, **options):
        super().__init__()
        self.embed, self.masked = nn.Embedding(6, 2, **options), masked

    def forward(self, tokens, mask=None, labels=None):
        assert labels is None
        mask = mask if self.masked and mask is not None else torch.ones_like(tokens)
        return SimpleNamespace(logits=(self.embed(tokens) * mask[..., None]).sum(1))


def texts(n=120):
    rng = np.random.default_rng(0)
    tokens = [rng.integers(1, 6, rng.integers(4, 9)).tolist() for _ in range(n)]
    return [{"tokens": x, "label": int(x.count(5) > 0), "text": str(x)} for x in tokens]


def pad(rows):
    labels = torch.tensor([row.pop("label") for row in rows])
    tokens = nn.utils.rnn.pad_sequence([torch.tensor(row["tokens"]) for row in rows], True)
    return {"tokens": tokens, "mask": tokens > 0, "labels": labels}


def test_padding_and_loaders_change_no_rows_loss():
    module, rows = Bag(), texts()
    alone = [module(torch.tensor([row["tokens"]])).logits.argmax().item() for row in rows]
    errors = sum(guess != row["label"] for guess, row in zip(alone, rows, strict=True))
    loaders = [DataLoader(rows, 7, True, collate_fn=pad, drop_last=True), DataLoader(rows), rows]
    loaders.insert(1, DataLoader(rows, collate_fn=lambda some: pad(sorted(some, key=str))))
    for given in loaders:
        result = pbt.certify(module, given)
        assert result.certificate.bound == pytest.approx(
            pb.bounds.clopper_pearson(errors, 120, 0.05)
        )
    assert any("['text']" in note for note in result.certificate.provenance.notes)
    batch = pad(texts())
    assert result.predict(batch).tolist() == result.predict(**batch).tolist() == alone
    with pytest.raises(pb.InputError, match="'seed'"):
        result.predict(batch, seed=0)
    with pytest.raises(pb.InputError, match="padding"):
        pbt.certify(Bag(masked=False), loaders[0])


@pytest.mark.parametrize("predictor", ["gibbs", "draw"])
def test_padding_that_only_a_draw_brings_out_is_refused(predictor):
    module, loader = Bag(masked=False, padding_idx=0), DataLoader(texts(30), collate_fn=pad)
    assert pbt.certify(module, loader).certificate.n == 30
    network = pbt.GaussianNetwork(module, prior_scale=0.3)
    with pytest.raises(pb.InputError, match="padding"):
        pbt.certify(network, loader, predictor=predictor, draws=30, rng=0)


@pytest.mark.parametrize("collate_fn", [pad, None])
def test_rows_of_different_lengths_train(collate_fn, tmp_path):
    loader = DataLoader(texts(300), collate_fn=collate_fn)
    options = {"learning_rate": 0.2, "prior_epochs": 15, "epochs": 1, "draws": 900, "rng": 0}
    result = pbt.fit(Bag(), loader, **options)
    assert result.certificate.empirical < 0.1
    result.save(tmp_path)
    assert pbt.CertifiedNetwork.load(tmp_path, Bag()).certificate == result.certificate


def test_the_forms_of_a_row_are_one_dataset(digits, mlp):
    module, (x, y) = mlp(), digits[:60]
    pairs = list(zip(x, y.tolist(), strict=True))
    forms = [
        [{"pixels": a.tolist(), "target": b} for a, b in pairs],
        [({"input": a.numpy()}, b) for a, b in pairs],
        DataLoader(digits, sampler=data.SubsetRandomSampler(range(60))),
        DataLoader(data.Subset(digits, range(60)), batch_sampler=[range(50, 60), range(50)]),
    ]
    expected = pbt.certify(module, TensorDataset(x, y)).certificate.evidence
    assert [pbt.certify(module, form).certificate.evidence for form in forms] == [expected] * 4


FIVE = TensorDataset(torch.rand(5, 64), torch.arange(5))


class Balanced(data.Sampler):
    def __iter__(self):
        return iter([0, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": data.WeightedRandomSampler([1, 1, 1, 1, 9], 5, False)}, "weights"),
        ({"sampler": data.RandomSampler(FIVE, replacement=True)}, "repeats"),
        ({"sampler": data.RandomSampler(FIVE, num_samples=10)}, "repeats"),
        ({"sampler": data.SubsetRandomSampler([0, 1, 1])}, "repeats"),
        ({"sampler": Balanced()}, "leaves out"),
        ({"batch_sampler": [[0, 1, 2], [2, 3, 4]]}, "repeats"),
        ({"batch_size": None}, "whole batch"),
        ({"collate_fn": lambda rows: data.default_collate(rows * 2)}, "keep every row"),
        ({"collate_fn": lambda rows: (torch.rand(len(rows), 64), [0] * len(rows))}, "read again"),
        ({"collate_fn": lambda rows: (torch.zeros(64, len(rows)), [0] * len(rows))}, "first axis"),
    ],
)
def test_loaders_that_are_no_sample_are_refused(mlp, options, message):
    with pytest.raises(pb.InputError, match=message):
        pbt.certify(mlp(), DataLoader(FIVE, **options))


def test_a_row_that_is_taken_twice_is_refused(mlp):
    first, second = data.Subset(FIVE, torch.tensor([4, 0])), data.Subset(FIVE, [1, 2])
    for rows in (data.Subset(first + second, [-1, -2, 0]), {0: FIVE[0], 1: FIVE[1]}):
        assert not pbt.certify(mlp(), rows).certificate.warnings
    for rows in (data.Subset(FIVE, torch.tensor([1, 2, 1])), second + FIVE, first + second + first):
        with pytest.raises(pb.InputError, match="more than once"):
            pbt.certify(mlp(), DataLoader(rows))
    assumed = pbt.certify(mlp(), FIVE + FIVE, assume="rows-taken-twice").certificate
    assert "assuming that the rows were drawn with replacement" in assumed.claim


def test_a_change_in_any_counted_row_is_refused():
    def collate_fn(rows):
        x, y = data.default_collate(rows)
        return x + (x == 1) * torch.rand(()), y

    rows = TensorDataset(torch.arange(200.0)[:, None], torch.ones(200))
    with pytest.raises(pb.InputError, match="read again"):
        pbt.certify(nn.Identity(), DataLoader(rows, collate_fn=collate_fn))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"x": [0.0] * 64}, "exactly one of"),
        ({"x": [0.0] * 64, "label": 0, "y": 1}, "exactly one of"),
        ({"x": [0.0] * 64, "z": 1, "label": 0}, "name of its argument"),
        (("some text", 0), "collate_fn"),
    ],
)
def test_rows_that_cannot_be_read_are_refused(mlp, row, message):
    with pytest.raises(pb.InputError, match=message):
        pbt.certify(mlp(), [row] * 3)


def unequal_groups():
    """Five groups of 40 rows are wrong, and twenty of 2 rows are right."""
    labels = torch.arange(25).repeat_interleave(torch.tensor([40] * 5 + [2] * 20))
    order = torch.randperm(240)
    return TensorDataset(1 + torch.rand(240, 1), labels[order] >= 5), labels[order]


def test_groups_count_once_and_weigh_equally():
    (rows, labels), module = unequal_groups(), nn.Linear(1, 1, bias=False)
    nn.init.ones_(module.weight)
    for groups in (labels, list(labels), [f"patient {label}" for label in labels]):
        certificate = pbt.certify(module, rows, groups=groups).certificate
        assert (certificate.n, certificate.baseline) == (25, pytest.approx(0.2))
        assert certificate.bound == pytest.approx(0.375405135125)
    network = pbt.GaussianNetwork(module)
    gibbs = pbt.certify(network, rows, groups=labels, draws=1000, rng=0).certificate
    assert (gibbs.n, gibbs.empirical) == (25, pytest.approx(0.2))
    assert "group" in gibbs.claim
    for groups, message in [(labels[1:], "240 rows"), ([*range(239), None], "index 239")]:
        with pytest.raises(pb.InputError, match=message):
            pbt.certify(module, rows, groups=groups)


def test_no_group_is_on_both_sides_of_a_split():
    labels = unequal_groups()[1]
    rows = TensorDataset(labels[:, None].float(), labels % 2)
    module, seen = nn.Linear(1, 1), {True: [], False: []}
    module.register_forward_pre_hook(lambda layer, x: seen[layer.training].extend(x[0].tolist()))
    assert pbt.fit(module, rows, groups=labels, predictor="draw", **QUICK).certificate.n == 7
    trained = torch.tensor(seen[True]).unique()
    assert len(trained) == 18
    assert len(seen[True]) == torch.isin(labels, trained).sum()
    stages = pbt.fit_recursive(nn.Linear(1, 1), rows, groups=labels, stages=2, epochs=1, draws=50)
    assert [stage.n for stage in stages.certificate.evidence.stages] == [25, 13]


def test_the_log_loss_is_clipped_at_its_floor(digits, tmp_path):
    rows = TensorDataset(torch.tensor([[0.0], [-50.0], [math.log(3)]]), torch.ones(3))
    result = pbt.certify(nn.Identity(), rows, loss="log@0.01")
    assert result.certificate.empirical == pytest.approx(math.log(2 * 100 * 4 / 3) / 3)
    assert "log loss (floor 0.01)" in result.certificate.claim
    result.save(tmp_path)
    loaded = pbt.CertifiedNetwork.load(tmp_path, nn.Identity())
    assert loaded.predict(rows.tensors[0][2:])[0].tolist() == pytest.approx([0.25, 0.75])

    options = {"learning_rate": 0.1, "prior_epochs": 10, "epochs": 2, "draws": 3000, "rng": 0}
    certificate = pbt.fit(nn.Linear(64, 10), digits, loss="log", **options).certificate
    assert certificate.bound < 0.8
    assert certificate.baseline == pytest.approx(math.log(10), abs=0.03)


def distance(output, target):
    return (output - target).norm(dim=1).clamp_max(2)


@pytest.mark.parametrize("predictor", ["gibbs", "draw"])
def test_a_loss_of_ones_own(predictor, tmp_path):
    x = torch.rand(600, 2)
    options = {"loss": distance, "loss_range": (0, 2), "learning_rate": 0.1, "prior_epochs": 30}
    rows, options = TensorDataset(x, x.flip(1)), QUICK | options | {"draws": 1000}
    result = pbt.fit(nn.Linear(2, 2), rows, predictor=predictor, **options)
    assert "loss (distance)" in result.certificate.claim
    result.save(tmp_path)
    output = pbt.CertifiedNetwork.load(tmp_path, nn.Linear(2, 2)).predict(x)
    assert distance(output, x.flip(1)).mean() < result.certificate.bound < 0.3


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_loss_may_be_clamped_to_a_limit_that_its_type_rounds_up(dtype):
    rows = TensorDataset(torch.arange(4.0), torch.arange(4))
    options = {"loss": lambda output, _: output.to(dtype).clamp(max=0.3), "loss_range": (0, 0.3)}
    assert pbt.certify(nn.Identity(), rows, **options).certificate.empirical == pytest.approx(0.225)


def test_tensors_in_labels_count_by_value(mlp):
    ids = torch.tensor([0, 0, 1, 1, 1])
    for groups in (list(ids), [(one, "a") for one in ids]):
        assert pbt.certify(mlp(), FIVE, groups=groups).certificate.n == 2
        assert pb.certify([0.0] * 5, loss_range=(0, 1), groups=groups).n == 2


def test_a_mean_loss_with_a_range_below_zero():
    rows = TensorDataset(torch.rand(90, 1), torch.rand(90, 1))
    own = pbt.certify(nn.Identity(), rows, loss=nn.L1Loss(), loss_range=(-1, 1)).certificate
    losses = (rows.tensors[0] - rows.tensors[1]).abs().flatten()
    assert own.bound == pytest.approx(pb.certify(losses, loss_range=(-1, 1)).bound)


@pytest.mark.parametrize(
    "loss",
    [
        lambda output, target: (output[:, 0] - target).square().mean().sqrt(),
        nn.CrossEntropyLoss(weight=torch.tensor([1.0, 9.0])),
    ],
)
def test_a_loss_that_is_no_mean_over_rows_is_refused(loss):
    """Row by row these would be the absolute error and the unweighted cross-entropy."""
    rare = (torch.arange(200) == 1).long()
    rows = TensorDataset(torch.tensor([0.0, -2.0]) + torch.rand(200, 2) / 1e6, rare)
    with pytest.raises(pb.InputError, match="nor their mean"):
        pbt.certify(nn.Identity(), rows, loss=loss, loss_range=(0, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": distance}, "loss_range is required"),
        ({"loss": distance, "y_range": (0, 1)}, "not y_range"),
        ({"loss_range": (0, 1)}, "for a function"),
        ({"loss": "recall"}, "pacbayes.audit"),
        ({"loss": lambda o, t: o[:, 0] * 0 + t, "loss_range": (0, 3)}, "outside the declared"),
        ({"loss": lambda o, t: (o - t).abs(), "loss_range": (0, 9)}, "broadcast"),
        ({"loss": lambda o, t: o[:, 0] > t, "loss_range": (0, 1)}, "no gradient"),
        ({"objective": "hinge"}, "Unknown objective"),
    ],
)
def test_bad_losses_are_refused_by_name(options, message):
    rows = TensorDataset(torch.rand(40, 1), torch.arange(40) % 2 * 4)
    with pytest.raises(pb.InputError, match=message):
        pbt.fit(nn.Linear(1, 1), rows, **QUICK, **options)
