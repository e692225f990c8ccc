"""`pacbayes certify` on 1e8 rows, beside Polars' mean: python -m benchmarks.streaming.

It needs Linux, for the peak memory, and 3 GB of temporary disk space.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

_WRITE = """
import sys, numpy as np, polars as pl
rng = np.random.default_rng(0)
rows = pl.concat([pl.LazyFrame({"loss": rng.beta(2, 18, 10**7)}) for _ in range(10)])
rows.sink_csv(sys.argv[1])
rows.sink_parquet(sys.argv[2])
"""
_CERTIFY = """
import sys
from pacbayes._cli.main import run
assert run(["certify", sys.argv[1], "--loss-column", "loss", "--range", "0", "1"]) == 0
"""
_WHOLE = """
import sys, polars as pl
(pl.read_csv if sys.argv[1].endswith("csv") else pl.read_parquet)(sys.argv[1]).mean()
"""
_STREAMED = """
import sys, polars as pl
scan = pl.scan_csv if sys.argv[1].endswith("csv") else pl.scan_parquet
scan(sys.argv[1]).mean().collect(engine="streaming")
"""
_PEAK = "print([line for line in open('/proc/self/status') if 'VmHWM' in line][0].split()[1])"


def _measure(code: str, *paths: Path) -> tuple[float, int]:
    """The seconds and the peak megabytes of a fresh process."""
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", code + _PEAK, *paths], text=True)
    return time.perf_counter() - start, int(output.split()[-1]) // 1024


def main() -> None:
    print("| 1e8 rows | peak memory | time over Polars' streamed mean | over its whole read |")
    print("|---" * 4 + "|")
    with tempfile.TemporaryDirectory() as folder:
        paths = {"CSV": Path(folder, "losses.csv"), "Parquet": Path(folder, "losses.parquet")}
        _measure(_WRITE, *paths.values())
        for kind, path in paths.items():
            codes = _CERTIFY, _STREAMED, _WHOLE
            runs = [[_measure(code, path) for code in codes] for _ in range(3)]
            (ours, memory), *peers = map(min, zip(*runs, strict=True))
            ratios = " | ".join(f"{ours / peer:.1f}" for peer, _ in peers)
            print(f"| {kind} | {memory:,} MB | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
