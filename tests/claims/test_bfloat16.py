"""Values in bfloat16, from PyTorch or from ml_dtypes as JAX has them, count as their floats."""

import numpy as np
import pytest

import pacbayes as pb

UNIT = {"loss_range": (0, 1)}
LOSSES = np.random.default_rng(0).integers(0, 65, (200, 3)) / 256  # bfloat16 holds these exactly.
FIRST, SECOND, _ = LOSSES.T


@pytest.fixture(params=["torch", "ml_dtypes"])
def narrow(request):
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda values: library.tensor(values, dtype=library.bfloat16, requires_grad=True)
    return lambda values: np.asarray(values).astype(library.bfloat16)


def accumulated(given):
    accumulator = pb.Accumulator((0, 1))
    accumulator.update(given(FIRST))
    return accumulator.certificate()


def monitored(given):
    monitor = pb.Monitor(0.05, **UNIT)
    monitor.update(given(FIRST))
    return monitor.alarm, monitor.n


USES = {
    "certify": lambda given: pb.certify(given(LOSSES), **UNIT),
    "a list": lambda given: pb.certify([given(loss) for loss in FIRST], **UNIT),
    "a list of rows": lambda given: pb.certify([given(row) for row in LOSSES], **UNIT),
    "weights": lambda given: pb.certify(FIRST, weights=given(SECOND), max_weight=0.25, **UNIT),
    "compare": lambda given: pb.compare(given(FIRST), given(SECOND), **UNIT),
    "audit": lambda given: pb.audit(FIRST > 0.1, given(4 * SECOND), metrics="auc"),
    "audit_scores": lambda given: pb.audit_scores(given(FIRST), score_range=(0, 1)),
    "leaderboard": lambda given: pb.leaderboard(given(LOSSES), score_range=(0, 1)),
    "posterior": lambda given: pb.certify_posterior(
        given(LOSSES), posterior=given([0.5, 0.25, 0.25]), **UNIT
    ),
    "draws": lambda given: pb.certify_draws(given(LOSSES), kl_div=given(2.5), **UNIT),
    "verify": lambda given: pb.verify(pb.certify(FIRST, **UNIT), given(FIRST)),
    "accumulator": accumulated,
    "monitor": monitored,
    "gaffke": lambda given: pb.bounds.gaffke(given(FIRST), 0.05),
    "a formula": lambda given: pb.bounds.pac_bayes_kl(given(0.125), given(2.5), 100, 0.05),
    "kl": lambda given: pb.kl_inverse_upper(given(FIRST), 0.01).tolist(),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_the_result_is_that_of_the_same_floats(use, narrow):
    assert use(narrow) == use(np.float64)


def test_a_threshold_is_compared_in_bfloat16(narrow):
    """The nearest bfloat16 to 0.7 is below it, and PyTorch and JAX count that as 0.7 or more."""
    scores = narrow([0.7] * 60 + [0.1] * 40 + [0.9] * 100)
    audit = pb.audit([0] * 100 + [1] * 100, scores, threshold=0.7, metrics="specificity")
    assert audit["specificity"].observed == pytest.approx(0.4)
