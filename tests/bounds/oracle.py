"""The bounds again, from their statements, in high precision and by plain bisection."""

import mpmath

mp = mpmath.MPContext()
mp.dps = 60
F, ln, exp, sqrt = mp.mpf, mp.log, mp.exp, mp.sqrt


def least(accepts, low=0, high=1, steps=130):
    low, high = F(low), F(high)
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (low, middle) if accepts(middle) else (middle, high)
    return low


def kl(q, p):
    q, p = F(q), F(p)
    if q == p:
        return F(0)
    if p in (0, 1):
        return mp.inf
    first = q * ln(q / p) if q else 0
    return first + ((1 - q) * mp.log1p((p - q) / (1 - p)) if q < 1 else 0)


def up(q, budget):
    """Just below the root. The search is over ln p, to resolve tiny roots."""
    if q >= 1 or budget == 0:
        return min(F(q), 1)
    return max(exp(least(lambda x: kl(q, exp(x)) > budget, ln(q) if q else -800, 0)), F(q))


def lo(q, budget):
    """Just above the root."""
    if q <= 0 or budget == 0:
        return max(F(q), 0)
    return min(exp(-least(lambda x: kl(q, exp(-x)) > budget, -ln(q), 1000)), F(q))


def xi(n):
    n = int(n)
    if n <= 300:
        terms = (mp.binomial(n, k) * k**k * (n - k) ** (n - k) for k in range(n + 1))
        return mp.fsum(terms) / F(n) ** n
    root = sqrt(n)  # (e/n)^n Gamma(n + 1, n), as an integral.
    return root * mp.quad(lambda x: exp(n * mp.log1p(x / root) - x * root), [0, 4, 16, 64])


def grid(top, ratio, reach, n, delta):
    bottom = sqrt(reach * max(-ln(delta), 1) / n)
    values = [top]
    while top / ratio ** len(values) >= bottom:
        values.append(top / ratio ** len(values))
    return values


def maurer(kl_div, n, delta):
    return (kl_div + ln(2 * sqrt(n) / delta)) / n


def exact(kl_div, n, delta):
    return (kl_div + ln(xi(n) / delta)) / n


def regret(kl_div, n, delta):
    return (kl_div + ln(mp.pi) / 2 + mp.loggamma(n + 1) - mp.loggamma(n + 0.5) - ln(delta)) / n


def pac_bayes_kl(risk, kl_div, n, delta):
    return up(risk, maurer(kl_div, n, delta))


def pac_bayes_kl_xi(risk, kl_div, n, delta):
    return up(risk, exact(kl_div, n, delta))


def pac_bayes_kl_old(risk, kl_div, n, delta):
    return up(risk, (kl_div + ln(2 * n / delta)) / (n - 1))


def mcallester(risk, kl_div, n, delta):
    return risk + sqrt(maurer(kl_div, n, delta) / 2)


def kl_relaxed(risk, kl_div, n, delta):
    budget = maurer(kl_div, n, delta)
    return risk + sqrt(2 * risk * budget) + 2 * budget


def pac_bayes_lambda(risk, kl_div, n, delta):
    budget = maurer(kl_div, n, delta)
    t = 2 / (sqrt(2 * risk / budget + 1) + 1)
    return risk / (1 - t / 2) + budget / (t * (1 - t / 2))


def catoni(risk, kl_div, n, delta):
    values = grid(4.0, 1.5, 8, n, delta)
    rate = (kl_div + ln(len(values) / delta)) / n
    return min((1 - exp(-c * risk - rate)) / (1 - exp(-c)) for c in values)


def anytime_kl(risk, kl_div, n, delta):
    return up(risk, regret(kl_div, n, delta))


def bernstein(risk, variance, kl_div, n, delta, c=1.15):
    size = mp.ceil(ln(sqrt((mp.e - 2) * n / (4 * -ln(delta)))) / ln(c)) + 1
    cost = kl_div + ln(max(size, 1) / delta)
    if cost <= (mp.e - 2) * variance * n:
        return risk + (1 + F(c)) * sqrt((mp.e - 2) * variance * cost / n)
    return risk + 2 * cost / n


def variance_bound(sample_variance, kl_div, n, delta, c=1.15):
    size = mp.ceil(ln(sqrt((n - 1) / -ln(delta) + 1) / 2 + 0.5) / ln(c))
    rate = (kl_div + ln(size / delta)) / (n - 1)
    value = sample_variance + (1 + F(c)) * sqrt(sample_variance * rate / 2) + 2 * F(c) * rate
    return min(value, F(0.25))


def empirical_bernstein(risk, sample_variance, kl_div, n, delta):
    variance = variance_bound(sample_variance, kl_div, n, delta / 2)
    return bernstein(risk, variance, kl_div, n, delta / 2)


def variance_kl(sample_variance, kl_div, n, delta):
    return min(up(2 * sample_variance, exact(kl_div, mp.floor(n / 2), delta)) / 2, F(0.25))


def empirical_bennett(risk, sample_variance, kl_div, n, delta):
    values = grid(3.0, 2.0, 24, n, delta)
    rate = (kl_div + ln(4 * len(values) / delta)) / mp.floor(n / 2)
    doubled = min((1 - exp(-2 * g * sample_variance - rate)) / (1 - exp(-g)) for g in values)
    variance, values = min(doubled / 2, F(0.25)), grid(0.9, 1.5, 12, n, delta)
    rate = (kl_div + ln(4 * len(values) / (3 * delta))) / n
    return risk + min(((exp(t) - 1 - t) * variance + rate) / t for t in values)


def unexpected_bernstein(risk, second_moment, kl_div, n, delta):
    values = [F(odds / (1 + odds)) for odds in grid(8.0, 1.6, 2, n, delta)]
    rate = (kl_div + ln(len(values) / delta)) / n
    return risk + min((second_moment * (-g - ln(1 - g)) + rate) / g for g in values)


def split_kl(risk, shortfall, kl_div, n, delta):
    budget = (kl_div + ln(4 * sqrt(n) / delta)) / n
    excess = max(risk - 0.5 + shortfall, 0)
    return 0.5 + up(2 * excess, budget) / 2 - lo(2 * shortfall, budget) / 2


def coin_betting(risk, second_moment, kl_div, n, delta):
    if risk == 1:
        return F(1)
    a = min(max(1 - (1 - 2 * risk + second_moment) / (1 - risk), 0), risk)
    return a + (1 - a) * up((risk - a) / (1 - a), regret(kl_div, n, delta))


def centred_betting(risk, sample_variance, kl_div, n, delta):
    v, budget = sample_variance * (n - 1) / n, regret(kl_div, n, delta)
    return min(risk - v + (1 + v) * up(v / (1 + v), budget), up(risk, budget))


def hoeffding(risk, n, delta):
    return risk + sqrt(-ln(delta) / (2 * n))


def chernoff_kl(risk, n, delta):
    return up(risk, -ln(delta) / n)


def maurer_pontil(risk, sample_variance, n, delta):
    cost = ln(2 / delta)
    return risk + sqrt(2 * sample_variance * cost / n) + 7 * cost / (3 * (n - 1))


def vote_first_order(risk, kl_div, n, delta):
    return 2 * up(risk, exact(kl_div, n, delta))


def vote_tandem(tandem, kl_div, overlap, delta):
    return 4 * up(tandem, exact(2 * kl_div, overlap, delta))


def vote_cantelli(risk, tandem, kl_div, n, overlap, delta):
    joint = up(tandem, exact(2 * kl_div, overlap, delta / 2))
    budget = exact(kl_div, n, delta / 2)
    values = [4 * joint]
    for mean, sign in ((lo(risk, budget), 1), (up(risk, budget), -1)):
        if mean < 0.5 and sign * (m := (mean / 2 - joint) / (0.5 - mean)) > 0:
            values.append((joint - 2 * m * mean + m**2) / (0.5 - m) ** 2)
    return min(values)


def binomial_tail(errors, n, p):
    return mp.fsum(mp.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in range(errors + 1))


def gaffke_tail(values, counts, s):
    """P(weighted mean > s), by residues. Each value above s must occur once."""
    points = [(F(z), k) for z, k in zip([*values, 1], [*counts, 1], strict=True)]
    with mp.workdps(60 + 4 * len(points)):
        assert all(k == 1 for z, k in points if z > s)
        return mp.fsum(
            mp.fprod(((z - s) / (z - other)) ** k for other, k in points if other != z)
            for z, _ in points
            if z > s
        )


def wealth(values, stakes, weights, m):
    products = (mp.fprod(1 + f * (F(m) - x) / (1 - F(m)) for x in values) for f in stakes)
    return mp.fsum(w * product for w, product in zip(weights, products, strict=True))
