"""`pacbayes.testing`, as a researcher uses it; and what `help` shows of every public name."""

import inspect
import math
from importlib.util import find_spec

import numpy as np
import pytest
from scipy import stats

import pacbayes as pb
from pacbayes.testing import LAWS, Law, coverage
from validity import laws

COIN = Law.of("coin", {0: 0.7, 1: 0.3})


def test_the_miss_rate_and_the_margin_are_exact():
    """This bound misses when at most 9 of 50 rows are wrong."""
    alone = stats.binom.cdf(9, 50, 0.3)
    assert coverage(lambda risk: risk + 0.11, COIN, n=50) == pytest.approx((alone, 0.11))
    among_seven = coverage(lambda risk: risk + 0.11, COIN, n=50, kl_div=math.log(7))
    assert among_seven.miss_rate == pytest.approx(1 - (1 - alone) ** 7)


@pytest.mark.parametrize("law", LAWS, ids=lambda law: law.name)
@pytest.mark.parametrize("kl_div", [0, 3, 20])
def test_our_bounds_hold(law, kl_div):
    for bound in (pb.bounds.catoni, pb.bounds.centred_betting, pb.bounds.empirical_bennett):
        assert coverage(bound, law, n=120, kl_div=kl_div).miss_rate <= 0.05


def test_a_bound_that_pays_half_of_its_kl_is_caught():
    def cheap(risk, kl_div, n, delta):
        return pb.bounds.pac_bayes_kl(risk, kl_div / 2, n, delta)

    assert coverage(cheap, COIN, n=500).miss_rate <= 0.05
    assert coverage(cheap, COIN, n=500, kl_div=20).miss_rate > 0.5


def test_a_bound_may_take_losses_plain_numbers_or_statistics():
    def of_losses(losses, n, delta):
        return losses.mean() + math.sqrt(-math.log(delta) / (2 * n))

    @np.vectorize
    def of_numbers(risk, n, delta, unused=1):
        return risk + math.sqrt(-math.log(delta) / (2 * n))

    expected = coverage(lambda risk: risk + math.sqrt(math.log(2) / 40), LAWS[-1], n=20)
    assert expected.miss_rate > 0
    for bound in (of_losses, of_numbers):
        assert coverage(bound, LAWS[-1], n=20, delta=0.5) == pytest.approx(expected)


def test_nan_is_a_miss():
    assert coverage(lambda risk: np.nan, COIN, n=5, kl_div=1).miss_rate == pytest.approx(1)


def test_bad_input_is_refused_by_name():
    with pytest.raises(pb.InputError, match=r"takes 'kl'.*kl_div"):
        coverage(lambda risk, kl: risk, COIN, n=5)
    with pytest.raises(pb.InputError, match="too many samples"):
        coverage(pb.bounds.catoni, LAWS[-1], n=10**5)
    with pytest.raises(pb.InputError, match="must sum to 1"):
        Law.of("short", {0: 0.5, 1: 0.4})
    with pytest.raises(pb.InputError, match="between 0 and 1"):
        Law.of("wide", {0: 0.5, 2: 0.5})


def test_the_validity_suite_has_the_same_laws():
    assert laws.SMALL_LAWS is LAWS


def public_callables():
    modules = [pb, pb.bounds, pb.posteriors, pb.solvers, pb.testing]
    modules += [pb.torch, pb.torch.bounds] if find_spec("torch") else []
    for member in (getattr(module, name) for module in modules for name in module.__all__):
        methods = vars(member).values() if inspect.isclass(member) else ()
        yield from filter(inspect.isfunction, [member, *methods])


def test_no_signature_in_help_is_long():
    """The longest have many arguments. None spells out a union such as ArrayLike."""
    for function in public_callables():
        signature = inspect.signature(function)
        assert len(str(signature)) <= 1000, function
        assert all(len(str(each)) <= 100 for each in signature.parameters.values()), function
