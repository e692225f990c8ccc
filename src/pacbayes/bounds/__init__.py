"""Upper bounds on an expected loss, as pure functions of sufficient statistics.

Every bound takes its statistics first, then ``kl_div``, ``n`` and ``delta``. Arguments broadcast,
scalars give a float, and the result is rounded up and capped at 1 (at 1/4 for a variance).
`gaffke`, `betting` and `anytime_betting` take the losses themselves. Where a bound has a free
constant, a grid of values is paid for; ``catoni(..., c=0.4)`` takes one fixed value instead.
`pacbayes.testing` measures how often a bound misses, be it one of these or your own.

The PAC-Bayes bounds share these conditions. The n rows are independent draws from one law. Every
loss lies in [0, 1]. The prior, n, delta and the choice of bound are fixed before the rows are
seen. Then, with probability at least 1 - delta, the bound holds for all posteriors at once.

==================  =========================================================================
``L``               the posterior mean of the true risk: what is bounded
``risk``            the posterior mean of the mean loss on the n rows
``sample_variance`` the posterior mean of each hypothesis's unbiased sample variance
``second_moment``   the posterior mean of the mean squared loss
``kl_div``          KL(posterior || prior) in nats; it may be infinite
==================  =========================================================================
"""

from pacbayes.bounds._betting import anytime_betting, anytime_kl, betting, coin_betting
from pacbayes.bounds._draws import centred_betting
from pacbayes.bounds._gaffke import gaffke
from pacbayes.bounds._holdout import chernoff_kl, clopper_pearson, hoeffding, maurer_pontil
from pacbayes.bounds._kl import (
    c_n,
    catoni,
    kl_relaxed,
    mcallester,
    pac_bayes_kl,
    pac_bayes_kl_old,
    pac_bayes_kl_xi,
    pac_bayes_lambda,
    vote_cantelli,
    vote_first_order,
    vote_tandem,
    xi,
    xi_lower,
    xi_upper,
)
from pacbayes.bounds._variance import (
    bernstein,
    empirical_bennett,
    empirical_bernstein,
    split_kl,
    unexpected_bernstein,
    variance_bound,
    variance_kl,
)

__all__ = [
    "anytime_betting",
    "anytime_kl",
    "bernstein",
    "betting",
    "c_n",
    "catoni",
    "centred_betting",
    "chernoff_kl",
    "clopper_pearson",
    "coin_betting",
    "empirical_bennett",
    "empirical_bernstein",
    "gaffke",
    "hoeffding",
    "kl_relaxed",
    "maurer_pontil",
    "mcallester",
    "pac_bayes_kl",
    "pac_bayes_kl_old",
    "pac_bayes_kl_xi",
    "pac_bayes_lambda",
    "split_kl",
    "unexpected_bernstein",
    "variance_bound",
    "variance_kl",
    "vote_cantelli",
    "vote_first_order",
    "vote_tandem",
    "xi",
    "xi_lower",
    "xi_upper",
]
