"""Small pickles that every later release must load, made from synthetic rows.

    python -m tests.formats.pickle_samples

writes the samples of the installed release, each with what that release does with it next. It uses
public names only. Once a release is out, its folder stays as it is for good.
"""

import lzma
import pickle
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

import pacbayes as pb


def synthetic(rows, seed):
    """A frame of every type of column, its numbers alone, a target and classes."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, 2))
    days = pd.Timestamp(2024, 1, 1) + pd.to_timedelta(rng.integers(365, size=rows), unit="D")
    frame = pd.DataFrame(
        {
            "size": np.where(X[:, 1] < 0.2, np.nan, X[:, 0]),
            "spelled": [f"{value:.2f}" if value < 0.95 else "1,5" for value in X[:, 0]],
            "town": rng.choice(["a", "b", "01", "1.0", "NA", "True"], rows),
            "day": days.strftime("%d/%m/%Y"),
        }
    )
    return frame, X, X[:, 0] + X[:, 1] / 5, np.where(X[:, 0] > 0.5, "big", "small")


def new_rows(name):
    frame, X, _, _ = synthetic(40, seed=1)
    return frame if name.endswith("frame") else X


def fitted():
    frame, X, y, labels = synthetic(40, seed=0)
    seed, limits = {"random_state": 0}, (0, 2)
    vote = RandomForestClassifier(3, **seed).fit(X, labels)
    average = RandomForestRegressor(3, **seed).fit(X, y)
    brier = pb.CertifiedClassifier(LogisticRegression(), loss="brier", **seed)
    gate = {"metrics": ["recall"], "require": ["accuracy>=0.3"], "positive": "big"}
    audited = pb.CertifiedClassifier(LogisticRegression(), threshold=0.4, **gate, **seed)
    return {
        "audited": audited.fit(X, labels, by=X[:, 1] > 0.5),
        "grouped": pb.CertifiedRegressor(Ridge(), limits, **seed).fit(X, y, np.arange(40) // 2),
        "ball": pb.BallRegressor(limits, **seed).fit(X, y),
        "gaussian": pb.GaussianLinearRegressor(limits, preprocessor=StandardScaler(), **seed).fit(
            X, y
        ),
        "regressor": pb.CertifiedRegressor(Ridge(), limits, **seed).fit(X, y),
        "regressor-frame": pb.CertifiedRegressor(None, limits, holdout=0.4, **seed).fit(frame, y),
        "classifier-frame": pb.CertifiedClassifier(**seed).fit(frame, labels),
        "brier": brier.fit(X, labels),
        "vote": pb.certify_forest(vote, X, labels),
        "average": pb.certify_forest(average, X, y, y_range=limits),
    }


def certificates():
    losses = np.random.default_rng(0).binomial(10, [0.2, 0.3, 0.4], (60, 3)) / 10
    unit = {"loss_range": (0, 1)}
    return {
        "sample": pb.certify(losses[:, 0], **unit),
        "score": pb.certify(losses[:, 0] < 0.4, side="lower", **unit),
        "candidates": pb.certify(losses, groups=np.arange(60) // 2, **unit),
        "comparison": pb.compare(losses[:, 0], losses[:, 1], **unit),
        "posterior": pb.certify_posterior(losses, **unit),
    }


def results():
    _, X, y, labels = synthetic(180, seed=2)
    losses, at, unit = X[:, 1].round(1), np.arange(180), {"loss_range": (0, 1)}
    truth, scores, side = labels == "big", (y / 1.2).round(2), at % 2
    ratios = np.resize([0.5, 0.5, 2, 0.5, 1], 180)
    board = {"ant": losses, "bee": truth, "cow": scores}
    return certificates() | {
        "weights": pb.certify(losses, weights=1 + side, max_weight=2, **unit),
        "policy": pb.certify(losses, weights=ratios, policy=True, **unit),
        "policies": pb.certify_posterior(losses, weights=2 * X, policy=True, **unit),
        "strata": pb.certify(losses, strata=at % 3, **unit),
        "judge": pb.certify(np.where(side, truth, np.nan), judge=scores, seed=0, **unit),
        "tolerance": pb.compare(losses, scores, tolerance=0.2, **unit),
        "audit": pb.audit(truth, scores, by=side, require="recall-gap<=0.5", metrics=["f1", "auc"]),
        "audit-gate": pb.audit(truth, scores, require="precision>=0.99", prevalence=0.1),
        "audit-classes": pb.audit(at % 3, np.where(losses > 0.8, 0, at % 3)),
        "audit-quantities": pb.audit(y, X[:, 0], y_range=(0, 2)),
        "audit-scores": pb.audit_scores(losses, score_range=(0, 1), groups=at // 2),
        "leaderboard": pb.leaderboard(board, score_range=(0, 1)),
        "leaderboard-tasks": pb.leaderboard(board, score_range=(0, 1), by=at % 3),
    }


def answers():
    """What holds a result or tells of one, with the attributes to compare."""
    _, _, y, labels = synthetic(180, seed=2)
    found = pb.choose_threshold(labels == "big", y, require="precision>=0.8")
    not_found = pb.choose_threshold(labels == "big", y, require="precision>=0.999")
    certificate, lists = pb.certify([0, 1], loss_range=(0, 1)), ("ok", "problems", "checked")
    return {
        "threshold": (found, ("threshold",)),
        "no-threshold": (not_found, ("threshold",)),
        "verified": (pb.verify(certificate, [0, 1]), (*lists, "unchecked")),
        "not-verified": (pb.verify(certificate, [1, 1]), lists),
    }


def batch(seed, parts, rows=60):
    """The arguments of an accumulator's `update`, as lists. Two batches may share a group."""
    rng = np.random.default_rng(seed)
    losses = rng.binomial(10, [0.3, 0.2], (rows, 2)) / 10
    kinds = {
        "losses": losses[:, 0],
        "losses:candidates": losses,
        "losses:passes": losses[:, 0] < 0.5,
        "losses:gaps": np.where(losses[:, 1] == 0, np.nan, 2 * losses[:, 0]),
        "groups": rng.integers(100, size=rows),
        "groups:named": np.char.add("shop ", rng.integers(100, size=rows).astype(str)),
        "strata": rng.choice(["sums", "riddles"], rows),
        "weights": rng.choice([0.5, 1, 3], rows, p=[0.4, 0.5, 0.1]),
    }
    return {part.partition(":")[0]: kinds[part].tolist() for part in parts.split()}


def accumulators():
    """Each with its settings, two further batches, and the certificate after those."""
    designs = {
        "plain": ("losses", {}),
        "empty": ("losses", {}),
        "pending": ("losses", {}),
        "anytime": ("losses", {}),
        "passes": ("losses:passes", {"side": "lower"}),
        "candidates": ("losses:candidates", {}),
        "worst": ("losses:gaps", {"missing": "worst", "clip": True}),
        "drop": ("losses:gaps", {"missing": "drop", "clip": True}),
        "groups": ("losses groups:named", {}),
        "group-size": ("losses:candidates groups", {"max_group_size": 15}),
        "strata": ("losses strata", {}),
        "weights": ("losses weights", {"max_weight": 3}),
        "weighted-groups": ("losses groups weights", {"max_weight": 3}),
        "policy": ("losses weights", {"policy": True, "side": "lower"}),
    }
    for name, (parts, settings) in designs.items():
        kept, other, new = (pb.Accumulator((0, 1), **settings) for _ in range(3))
        method = "anytime" if name == "anytime" else "auto"
        if name not in ("empty", "pending"):  # A merge summarises the rows.
            kept.update(**batch(0, parts)).merge(other.update(**batch(1, parts)))
        if name == "anytime":
            kept.certificate(method=method)
        if name not in ("empty", "plain"):  # These rows wait.
            kept.update(**batch(2, parts))
        further, merged = batch(3, parts), batch(4, parts)
        final = deepcopy(kept).update(**further).merge(new.update(**merged))
        expected = final.certificate(method=method).to_json()
        yield name, (kept, settings, further, merged, method, expected)


def monitors():
    """Each with a further batch, and its n, alarm and change before and after that."""
    rng = np.random.default_rng(0)
    for name, rate in {"quiet": 0.12, "alarm": 0.5, "score": 0.12}.items():
        first, further = rng.random(100) < rate, rng.random(200) < 0.3
        monitor = pb.Monitor(0.1, loss_range=(0, 1))
        if name == "score":
            monitor = pb.Monitor(4.6, loss_range=(1, 5), side="lower", delta=0.01)
            first, further = 5 - 4 * first, 5 - 4 * further
        monitor.update(first, in_order=True)
        later = deepcopy(monitor).update(further, in_order=True)
        states = [(each.n, each.alarm, each.change) for each in (monitor, later)]
        yield name, (monitor, further.tolist(), *states)


def networks(folder):
    """Each with inputs and its predictions under the seed 1. Each is also saved in the folder."""
    import torch

    import pacbayes.torch as pbt

    torch.manual_seed(0)
    x = torch.randn(120, 2)
    classes = torch.utils.data.TensorDataset(x, (x[:, 0] > 0).long())
    values = torch.utils.data.TensorDataset(x, x[:, 0].sigmoid())
    two, single = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
    quick = {"draws": 200, "epochs": 2, "rng": 0}
    for name, network in {
        "fixed": pbt.certify(two, classes),
        "gibbs": pbt.fit(two, classes, **quick),
        "draw": pbt.fit(two, classes, predictor="draw", **quick),
        "recursive": pbt.fit_recursive(two, classes, stages=2, **quick),
        "values": pbt.fit(single, values, loss="absolute", y_range=(0, 1), **quick),
    }.items():
        network.save(folder / name)
        yield name, (network, x[:20].tolist(), network.predict(x[:20], rng=1).tolist())
    posterior = pbt.GaussianNetwork(two, prior_scale=0.1)
    for parameter in posterior.parameters():
        parameter.data += 0.1
    store(folder.parent / "posteriors", [("gaussian", (posterior, posterior.kl().item()))])


def store(folder, samples):
    folder.mkdir(parents=True, exist_ok=True)
    for name, sample in samples:
        (folder / f"{name}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(sample, protocol=4)))


def main():
    folder = Path(__file__).with_name(f"pickles-{pb.__version__}")
    for name, model in fitted().items():
        store(folder, [(name, (model, model.predict(new_rows(name)).tolist()))])
    (folder / "scikit-learn.txt").write_text(sklearn.__version__ + "\n")
    for name, result in results().items():
        store(folder / "results", [(name, (result, result.to_json()))])
    for name, (answer, keys) in answers().items():
        store(folder / "answers", [(name, (answer, {key: getattr(answer, key) for key in keys}))])
    store(folder / "accumulators", accumulators())
    store(folder / "monitors", monitors())
    store(folder / "networks", networks(folder / "networks"))


if __name__ == "__main__":
    main()
