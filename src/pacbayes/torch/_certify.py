"""From a network to its certificate, by way of the common certifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from pacbayes._claims.accumulator import announced
from pacbayes._diagnostics.columns import COPIES, table_warnings
from pacbayes._diagnostics.order import Trace
from pacbayes._errors import InputError
from pacbayes._numerics import checks
from pacbayes._remarks import Remark
from pacbayes._results import Provenance, Scope, issue
from pacbayes.torch._certified import CertifiedNetwork, Saved
from pacbayes.torch._data.batches import Index
from pacbayes.torch._data.loaders import Data
from pacbayes.torch._evidence import Scored, score_draw, score_fixed, score_gibbs
from pacbayes.torch._fingerprint import fingerprint_of
from pacbayes.torch._job import DRAWS, PREDICTORS, Job, new_job
from pacbayes.torch._network import GaussianNetwork, snapshot
from pacbayes.torch._readouts import Loss, Range, readout_for
from pacbayes.torch._running.modules import CUT_OFF, FITTED_ON, private_copy, weights_sha256
from pacbayes.torch._running.seeds import Rng, Seed

_FIXED, _RANDOM = "this network", "a random draw of the network (fresh for each row)"
_VIEW = Remark(
    "view-of-a-weight",
    "The module holds a view of a trainable weight in a plain attribute, and in the result that "
    "view kept its first values. A new module that loads the state_dict is another network, for "
    "which the certificate may be false. Take the view, such as weight.T, inside forward.",
)
_ALONE = Remark(
    "scored-alone",
    "Each row was scored alone, unpadded by others and in evaluation mode, and scoring left the "
    "module's tensors and its output on a probe batch as they were.",
)
_FIXED_ROWS = Remark(
    "fixed-rows",
    "The dataset gives each row as it will be met in use, and nothing in it, such as a scaling "
    "or a vocabulary, was learned from the counted rows.",
)
_UNSEEN_PRIOR = Remark(
    "unseen-prior",
    "The prior (the module as it was wrapped, with its frozen weights and buffers, and its "
    "scales) was chosen without these rows.",
)
_UNSEEN_NETWORK = Remark("unseen", "The network was trained, tuned and chosen without these rows.")
_NO_DRAWS = Remark("unused-option", "draws was not used: a fixed network needs no Monte Carlo.")


def certify(
    network: nn.Module,
    dataset: Data,
    *,
    predictor: str = "gibbs",
    loss: Loss = "zero-one",
    y_range: Range | None = None,
    loss_range: Range | None = None,
    groups: Any = None,
    delta: float = 0.05,
    draws: int = DRAWS,
    batch_size: int = 128,
    rng: Rng = None,
) -> CertifiedNetwork:
    """Certify a network that is already trained. Every row of ``dataset`` is counted.

    With probability at least 1 - delta, over independent rows from one distribution and over the
    draws, the returned predictor's expected loss is at most ``certificate.bound``.

    For a `GaussianNetwork` the posterior may have trained on the rows, and the prior must not
    have. Call it once, not after every epoch. Any other module must not have seen the rows, and
    gets the hold-out bound of `pacbayes.certify`.

    Args:
        network: A `GaussianNetwork` or a plain module. It is copied, and runs on its device.
        dataset: A Dataset or a DataLoader. A row is ``(input, ..., input, target)``, or a mapping
            from the module's arguments and "labels" to their values.
        predictor: What the claim covers, for a `GaussianNetwork`.
            "draw" keeps one network from the posterior, as the result's ``module``. One pass
            scores it, and the hold-out bound pays for ln(posterior / prior) at its weights
            (Blanchard and Fleuret, 2007).
            "gibbs" draws afresh for each row. An error rate gets the PAC-Bayes-kl bound (Maurer,
            2004), and any other loss the lesser of that and `pacbayes.bounds.empirical_bennett`.
            Their statistics are estimated from ``draws`` networks, for 2/7 of delta.
        loss: "zero-one" or "log" for class scores; "absolute", "squared" or "pinball@0.9" for a
            predicted value; or a function of a batch's outputs and targets.
        y_range: The limits of every possible target. Regression needs it.
        loss_range: The limits of every possible loss. A function as loss needs it.
        groups: A label for each row of the dataset. Groups then count in place of rows.
        delta: The total probability of failure.
        draws: Monte Carlo draws, for "gibbs". The default adds at most 0.005 to an error rate.
        batch_size: Rows scored at once. It sets speed and memory, and not the result.
        rng: A seed or NumPy generator for the draws. By default a fresh seed, which is recorded.
    """
    predictor, seed = checks.check_choice(predictor, "predictor", PREDICTORS), Seed.of(rng)
    readout = readout_for(loss, y_range, loss_range)
    state = snapshot(network) if isinstance(network, GaussianNetwork) else None
    if state is None and predictor == "draw":
        raise InputError(
            "A plain module has no posterior to draw from. Leave predictor out for its hold-out "
            "certificate, or pass the GaussianNetwork that was trained on these rows."
        )
    module = private_copy(network) if state is None else state.module
    job = new_job(
        module, dataset, readout, groups=groups, delta=delta, draws=draws, batch_size=batch_size
    )
    counted = np.arange(len(job.groups))
    if state is None:
        scored = score_fixed(module, job, counted, seed.generator())
    else:
        score = score_draw if predictor == "draw" else score_gibbs
        scored = score(state, job, counted, seed.generator())
    vouched = _UNSEEN_NETWORK if state is None else _UNSEEN_PRIOR
    result = certified(scored, job, counted, seed, [vouched], random=state is not None)
    announced(result.certificate)
    return result


def certified(
    scored: Scored,
    job: Job,
    counted: Index,
    seed: Seed,
    declared: Sequence[Remark],
    warnings: Sequence[Remark] = (),
    *,
    random: bool = True,
) -> CertifiedNetwork:
    """Issue the certificate, tied to its predictor by hashes. ``random``: it had a posterior."""
    saved = Saved(scored.predictor, job.readout, fingerprint_of(scored.predictor, job.example()))
    fixed, metric, groups = scored.predictor.weights is None, job.readout.metric, job.groups
    rows, targets = groups.rows_of(counted), job.rows.targets
    # A weight that was 0, as at a padding_idx or in an adapter, hid its effect from the probes.
    if random and (fixed or job.rows.source.collate_fn):
        job.require_usable(scored.predictor.at_a_draw())
    warnings = [*warnings, *_seen_before(scored.predictor.module, job, rows, trained=random)]
    if random and fixed and any(layer in CUT_OFF for layer in scored.predictor.module.modules()):
        warnings.append(_VIEW)
    copied = not groups.given and table_warnings({"digest": job.rows.digests})
    trace = Trace.of(groups.means(scored.rows, scored.losses))
    order = trace.warnings(groups.noun)
    certificate = issue(
        scored.evidence,
        Scope(
            predictor=job.readout.covered(_FIXED if fixed else _RANDOM),
            quantity=metric.quantity,
            range=metric.range,
            root=metric.root,
            population="groups" if groups.given else "rows",
        ),
        delta=job.delta,
        method=scored.method,
        checked=[_ALONE, *trace.checks(order)],
        declared=[*declared, _FIXED_ROWS],
        warnings=[*warnings, *job.rows.source.warnings, *order, *([COPIES] if copied else [])],
        provenance=Provenance(
            model_sha256=saved.sha256(),
            weights_sha256=weights_sha256(scored.predictor.module) if fixed else None,
            seed=seed.value if random or not saved.fingerprint else None,
            notes=(*job.rows.notes, *([_NO_DRAWS] if fixed and job.draws != DRAWS else [])),
        ),
        baseline=None if targets is None else metric.baseline(targets[rows], groups.weights(rows)),
        losses=scored.losses,
    )
    return CertifiedNetwork(certificate, saved)


def _seen_before(module: nn.Module, job: Job, rows: Index, *, trained: bool) -> list[Remark]:
    """Warn if the module came from a result on these rows, and record those of this result."""
    digests = job.rows.digests
    earlier = np.concatenate([FITTED_ON.get(layer, digests[:0]) for layer in module.modules()])
    if trained:
        FITTED_ON[module] = np.union1d(earlier, digests)
    seen = np.isin(digests[rows], earlier).sum()
    text = (
        f"The module is the result of an earlier call, which trained on {seen:,} of the counted "
        "rows. Unless they are equal by chance, the certificate may be false. Use new rows, or "
        "start again from the first module."
    )
    return [Remark("seen-rows", text)] if seen else []
