"""`certify_draws`: a posterior that is known through its draws and its KL."""

import dataclasses
import json
from fractions import Fraction

import mpmath as mp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import pacbayes as pb
from tests.bounds import oracle
from validity.draws import fitted_to_noise
from validity.verdicts import failing

UNIT = {"loss_range": (0, 1)}
RNG = np.random.default_rng(0)
LOSSES = RNG.beta(2, RNG.uniform(16, 20, 1000), (1500, 1000))
CERTIFICATE = pb.certify_draws(LOSSES, kl_div=7.25, **UNIT)


def test_equal_draws_have_a_closed_form():
    """Gaffke's bound on M equal values x is 1 - (1 - x) delta^(1/M)."""
    n, draws = 400, 160
    losses = np.tile(np.repeat([0.125, 0.375], n // 2)[:, None], draws)
    share = 1 / (1 + mp.mpf(draws) / n + mp.mpf(draws) / 640)
    risk = 1 - 0.75 * (0.05 * share * 7 / 8) ** (mp.mpf(1) / draws)
    variance = (1 - (1 - 4 / mp.mpf(64)) * (0.05 * share / 8) ** (mp.mpf(1) / draws)) / 4
    given = risk, variance * n / (n - 1), 3, mp.mpf(n)
    exact = min(
        oracle.centred_betting(*given, 0.045 * (1 - share)),
        oracle.empirical_bennett(*given, 0.005 * (1 - share)),
    )
    assert exact <= pb.certify_draws(losses, kl_div=3, **UNIT).bound <= exact + 3e-5


@pytest.mark.parametrize(("losses", "most"), [(LOSSES, 0.7), (LOSSES > 0.2, 0.9)])
def test_it_beats_two_kl_inverses(losses, most):
    mean = losses.mean()
    usual = pb.bounds.pac_bayes_kl(pb.bounds.chernoff_kl(mean, 1000, 0.01), 7.25, 1500, 0.04)
    exact = pb.bounds.centred_betting(mean, losses.var(axis=0, ddof=1).mean(), 7.25, 1500, 0.05)
    certificate = pb.certify_draws(losses, kl_div=7.25, **UNIT)
    assert certificate.empirical == pytest.approx(mean)
    assert exact < certificate.bound < mean + most * (usual - mean)


def test_it_verifies_and_names_the_users_word():
    assert pb.verify(pb.Certificate.from_json(CERTIFICATE.to_json()), LOSSES).ok
    assert not pb.verify(CERTIFICATE, LOSSES[:, 1:]).ok
    assert "prior was fixed before the rows were seen" in CERTIFICATE.claim
    assert "KL from it is at most 7.25)" in CERTIFICATE.claim
    codes = {remark.code for remark in CERTIFICATE.assumptions.declared}
    assert {"given-kl", "unseen-prior", "independent-draws"} <= codes
    assert sum(Fraction(share.delta) for share in CERTIFICATE.budget) <= 0.05


def test_the_claim_says_which_axis_it_took_for_the_draws():
    assert "1,000 independent draws on 1,500 rows" in CERTIFICATE.claim
    transposed = pb.certify_draws(LOSSES.T, kl_div=7.25, **UNIT)
    assert "1,500 independent draws on 1,000 rows" in transposed.claim
    assert not pb.verify(transposed, LOSSES).ok


@pytest.mark.parametrize(
    ("part", "edit"),
    [
        (None, {"kl_div": 9}),
        (None, {"kl_div": -1}),
        (None, {"n": 15_000}),
        ("means", {"mean": 0.01}),
        ("means", {"complexity": -2}),
        ("variances", {"grid": 2**18}),
        ("variances", {"n": 10_000}),
    ],
)
def test_edited_evidence_fails_to_verify(part, edit):
    plain = json.loads(CERTIFICATE.to_json())
    (plain["evidence"][part] if part else plain["evidence"]).update(edit)
    assert not pb.verify(pb.Certificate.from_json(json.dumps(plain))).ok


def test_a_lost_assumption_fails_to_verify():
    kept = [remark for remark in CERTIFICATE.assumptions.declared if remark.code != "given-kl"]
    assumptions = dataclasses.replace(CERTIFICATE.assumptions, declared=tuple(kept))
    assert not pb.verify(dataclasses.replace(CERTIFICATE, assumptions=assumptions)).ok


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, np.asfortranarray, np.flip])
def test_any_form_and_order_gives_the_same_bound(form):
    certificate = pb.certify_draws(form(3 + 4 * LOSSES), kl_div=7.25, loss_range=(3, 7))
    assert certificate.bound == pytest.approx(3 + 4 * CERTIFICATE.bound, rel=1e-7)


def test_dask():
    lazy = pytest.importorskip("dask.array").from_array(LOSSES, chunks=(400, 300))
    certificate = pb.certify_draws(lazy, kl_div=7.25, **UNIT)
    assert certificate.bound == pytest.approx(CERTIFICATE.bound, rel=1e-7)
    assert pb.verify(certificate, LOSSES).ok


def test_an_infinite_kl_is_vacuous():
    certificate = pb.certify_draws(LOSSES[:9, :9], kl_div=np.inf, **UNIT)
    assert certificate.vacuous
    assert pb.verify(pb.Certificate.from_json(certificate.to_json())).ok


@pytest.mark.parametrize(
    ("losses", "options", "message"),
    [
        ([0.1, 0.2, 0.3], {}, r"rows by draws.*\(3, 1\)"),
        ([[0.1, 0.2, 0.3]], {}, r"rows by draws.*\(1, 3\)"),
        (np.empty((0, 2)), {}, "rows by draws"),
        ([[0, 1], [0, np.nan]], {}, "column 1, row 1 .* missing"),
        ([[0, 1], [0, 2]], {}, "column 1, row 1 .* outside"),
        ([[0, 1], [0, 1]], {"kl_div": -1}, "kl_div must be at least 0"),
        ([[0, 1], [0, 1]], {"kl_div": np.nan}, "kl_div must be at least 0"),
        ([[0, 1], [0, 1]], {"kl_div": [1, 2]}, "one number"),
        ([[0, 1], [0, 1]], {"loss_range": None}, "loss_range is required"),
        ([[0, 1], [0, 1]], {"delta": 0.95}, "delta"),
    ],
)
def test_bad_input_is_refused_by_name(losses, options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.certify_draws(losses, **{"kl_div": 1, **UNIT, **options})


def test_fitted_draws_are_no_fixed_list_and_the_claim_about_one_says_so():
    claims = []

    def as_a_list(losses, kl_div, **options):
        claims.append(certificate := pb.certify_posterior(losses, **options))
        return certificate

    assert failing(fitted_to_noise("as a list", as_a_list).run(effort=1))[0]
    assert "the predictors and the prior were fixed before the rows were seen" in claims[0].claim
    assert "certify_draws" in pb.certify_posterior.__doc__
