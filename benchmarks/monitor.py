"""The monitor's delay and false alarms. python -m benchmarks.monitor [--runs 200] [--peer-runs 5]

The limit is an error rate of 0.05. The peer is MAPIE's RiskMonitoring, from the `benchmarks` extra.
It keeps half its level for a reference sample, so it is given twice delta.
"""

import argparse
import time
from importlib.util import find_spec

import numpy as np

import pacbayes as pb

LIMIT, DELTA, BEFORE = 0.05, 0.05, 20_000


def stream(seed, before, after, rows, first=0.03):
    chances = np.repeat([first, after], [before, rows])
    return 1.0 * (np.random.default_rng(seed).random(len(chances)) < chances)


def ours(losses, size=None, in_order=True):
    monitor, size = pb.Monitor(LIMIT, loss_range=(0, 1), delta=DELTA), size or len(losses)
    for start in range(0, len(losses), size):
        if monitor.update(losses[start : start + size], in_order=in_order).alarm:
            break
    return monitor.alarm or np.inf, monitor.change or 0


def peer(losses):
    """Its lower bound after each row, from one update."""
    from mapie.exchangeability_testing import RiskMonitoring
    from mapie.risk_control import BinaryRisk

    errors = BinaryRisk(lambda y, guess: y != guess, lambda y, _: y == y, higher_is_better=False)
    monitor = RiskMonitoring(errors, test_level=2 * DELTA, threshold=LIMIT, warn=False)
    monitor.update(losses.astype(int), np.zeros(len(losses), dtype=int))
    above = np.flatnonzero(monitor.online_risk_lower_bound_sequence_history > LIMIT)
    return above[0] + 1 if len(above) else np.inf, np.nan


def delays(name, watch, runs, before=BEFORE, after=0.12, rows=2000):
    start = time.process_time()
    found = np.array([watch(stream(seed, before, after, rows)) for seed in range(runs)]) - before
    seconds = (time.process_time() - start) / runs
    low, median, high = np.quantile(found[:, 0], [0.1, 0.5, 0.9], method="inverted_cdf")
    off = np.median(np.abs(found[:, 1]))
    cells = f"{before:,}", after, name, runs, f"{median:,.0f}", f"{low:,.0f} to {high:,.0f}"
    print("|", " | ".join(map(str, cells)), f"| {off:,.0f} | {seconds:.2g} |", flush=True)


def false_alarms(runs):
    """At the very limit, for 20,000 rows."""
    ways = {
        "one array": ours,
        "batches of 100, order ignored": lambda x: ours(x, 100, in_order=False),
        "batches of 100, each sorted": lambda x: ours(np.sort(x.reshape(-1, 100)).ravel(), 100),
    }
    print("\n| fed as | runs | false alarms |\n|---|---|---|")
    for name, watch in ways.items():
        alarms = [watch(stream(seed, 0, LIMIT, BEFORE))[0] < np.inf for seed in range(runs)]
        print(f"| {name} | {runs} | {sum(alarms)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--peer-runs", type=int, default=5)
    options = parser.parse_args()
    runs, peer_runs = options.runs, options.peer_runs if find_spec("mapie") else 0
    print(
        "| rows at 0.03 | then | fed as | runs | median delay | 10% to 90% | change off | CPU s |"
    )
    print("|---" * 8 + "|")
    delays("one array", ours, runs)
    delays("row by row", lambda x: ours(x, 1), runs // 5)
    for size in (50, 100):
        delays(f"batches of {size}", lambda x, size=size: ours(x, size), runs)
        delays(f"files of {size}", lambda x, size=size: ours(x, size, in_order=False), runs)
    if peer_runs:
        delays("MAPIE", peer, peer_runs, rows=12_000)
    for case in ({"after": 0.07, "rows": 40_000}, {"before": 0}):
        delays("one array", ours, runs // 2, **case)
        if peer_runs:
            delays("MAPIE", peer, peer_runs, **case)
    false_alarms(runs)


if __name__ == "__main__":
    main()
