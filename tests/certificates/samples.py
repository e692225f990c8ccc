"""One certificate of each kind of evidence."""

import numpy as np
from sklearn.naive_bayes import GaussianNB

import pacbayes as pb
from pacbayes import _results as c
from pacbayes._claims.summaries import Histogram
from pacbayes._results.evidence import AucEvidence, FiniteEvidence
from pacbayes._results.evidence.posterior import DrawEvidence


def certificates():
    rng = np.random.default_rng(0)
    losses, scope = rng.beta(2, 18, (120, 3)), c.Scope(range=(0, 10), units="points")
    blocks = tuple(c.StagedBlock.from_losses(block, 0.1, 0.8) for block in losses.T)
    stages = (
        c.RecursiveStage(n=4000, kl_div=30.0, gamma=None, rates=(0.3,), draws=4000),
        c.RecursiveStage(n=2000, kl_div=9.0, gamma=0.5, rates=(0.85, 0.15, 0.05), draws=8000),
    )
    estimate = c.MonteCarlo(draws=50_000, pivot=0.1, spread=0.01)
    evidence = {
        "staged": c.StagedEvidence(blocks=blocks),
        "vote": c.VoteEvidence(
            n=900, risk=0.15, kl_div=0.2, vote_error=0.03, tandem=0.05, overlap=300
        ),
        "auc": AucEvidence.of(losses[:, 0] + 0.1, losses[:, 1:].ravel()),
        "finite": FiniteEvidence(
            sample=Histogram.of_losses(1.0 * (losses[:, 0] > 0.1)).evidence(), size=150
        ),
        "recursive": c.RecursiveEvidence(risk=0.15, stages=stages),
        "draw": DrawEvidence(
            log_ratio=8.5,
            priors=40,
            prior_scored=True,
            sample=Histogram.of_losses(losses[:, 0]).evidence(),
        ),
        "monte-carlo": c.PosteriorEvidence(
            n=5000, risk=0.1, kl_div=12.0, priors=7, monte_carlo=estimate
        ),
    }
    ratios = np.random.default_rng(1).choice([0, 0.5, 2.5], (120, 3))
    return {
        "sample": pb.certify(losses, loss_range=(0, 1)),
        "score": pb.certify(losses[:, 0] < 0.2, loss_range=(0, 1), side="lower"),
        "difference": pb.compare(losses[:, 0] / 4, losses[:, 1] + 0.3, loss_range=(0, 1)),
        "weighted": pb.certify(
            losses[:, 0], loss_range=(0, 1), weights=rng.integers(1, 4, 120), max_weight=3
        ),
        "policy": pb.certify(losses[:, 0], loss_range=(0, 1), weights=ratios[:, 0], policy=True),
        "policies": pb.certify_posterior(
            losses[:, 0], loss_range=(0, 1), weights=ratios, policy=True
        ),
        "strata": pb.certify(losses[:, 0], loss_range=(0, 1), strata=np.arange(120) % 7 // 3),
        "judge": pb.certify(
            np.where(np.arange(360) < 120, losses.ravel(), np.nan),
            loss_range=(0, 1),
            judge=losses.ravel().round(1),
        ),
        "complexity": pb.certify(losses[:, 0], loss_range=(0, 1), complexity=12),
        "posterior": pb.certify_posterior(losses, loss_range=(0, 1)),
        "draws": pb.certify_draws(losses.reshape(12, 30), kl_div=1.5, loss_range=(0, 1)),
        "wager": pb.certify_posterior(losses, loss_range=(0, 1), method="coin-betting"),
        "vacuous": pb.certify_posterior(
            losses, loss_range=(0, 1), posterior=[0, 0, 1], prior=[1, 0, 0]
        ),
        **{
            name: c.issue(each, scope, delta=0.035, baseline=4.0, losses=losses.ravel())
            for name, each in evidence.items()
        },
    }


def other_results():
    """One of each other kind of result, and of each kind of measurement in an audit."""
    rng = np.random.default_rng(0)
    truth, noise, sex = rng.random(60) < 0.4, rng.random(60).round(1), rng.choice(["F", "M"], 60)
    metrics = ["recall", "balanced-accuracy", "auc", "brier"]
    scores = {"good": 1 - noise**4, "fair": truth, "poor": noise**4}
    return {
        "audit": pb.audit(truth, 0.3 * truth + 0.7 * noise, metrics=metrics, by=sex),
        "audit-gate": pb.audit(10 * noise, 9 * noise, require=["error@0.9<=1", "rmse@2<=1"]),
        "leaderboard": pb.leaderboard(scores, score_range=(0, 1)),
        "leaderboard-pooled": pb.leaderboard(scores, score_range=(0, 1), by=sex),
        "leaderboard-strata": pb.leaderboard(scores, score_range=(0, 1), strata=sex),
        "audit-fitted": pb.CertifiedClassifier(
            GaussianNB(), require="recall>=0.3", threshold=0.3, random_state=0
        )
        .fit((truth + 1.5 * noise)[:, None], truth)
        .audit_,
        "audit-threshold": pb.choose_threshold(
            np.tile(truth, 5),
            np.tile(truth + 1.5 * noise, 5),
            require=["precision>=0.6", "recall-worst>=0.3", "f1>=0.3"],
            by=np.tile(sex, 5),
        ).audit,
        "audit-prevalence": pb.choose_threshold(
            np.tile(truth, 9),
            np.tile(truth + 1.5 * noise, 9),
            require=["precision>=0.5", "selection-rate<=0.5"],
            metrics="recall",
            prevalence=0.2,
        ).audit,
    }
