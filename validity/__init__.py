"""The validity suite: every method against laws whose truth is known, and shown to be able to fail.

Each run is judged four times: for the method, and for three mutants of it. They have no margin,
half the margin, and four times delta. The method must hold, and "no margin" must be caught.

`cells` walks the package's table `SUPPORTED`, and the suite fails for a cell, a metric or a method
of evidence that has no check. So a new

- metric needs its truth, as a function of a weighted population, in `truths`. It is then checked
  under every design that its kind supports, on all rows and by subgroup, and so is its change;
- kind of metric needs nothing more, and any other kind of claim a line in `cells.OTHER_KINDS`;
- design needs a way to sample a population, in `designs.DESIGNS`;
- method of evidence is named in some check's ``covers``.

For any other check, yield it from the ``checks()`` of a module in `suite.MODULES`::

    def checks():
        yield simulated("certify", COIN.name, _trial, runs=24)

    def _trial(rng, delta):
        certificate = pb.certify(COIN.draw(rng, 40), loss_range=(0, 1), delta=delta)
        return Limit.of(certificate).misses(COIN.mean)

Then run ``python -m validity --only certify --effort 1``, which is what the tests run.

- A trial gives four Booleans: whether each of `limits.VARIANTS` said something false. Join claims
  that hold together with ``|``. `Limit` takes any bound; a verdict or an alarm builds its own four.
- A trial that gives a dict of those has a verdict for each key, from the same runs. Keys such as
  ("recall", "lower") and ("recall", "upper") are tested apart, and share one verdict.
- Use the ``delta`` that the trial is given. It is small where the runs are few.
- The laws of one subject are also judged together. At effort 1, about 24 runs in all catch a mutant
  that misses half of the time, and 3 catch one that always misses on one of two sides.
- Where every sample can be listed, `exact` and `every_coin` need no runs and have more power.
- A wrong method that is none of the mutants goes in `broken`.
"""
