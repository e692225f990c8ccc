"""The time to read 50 models' logs of 2,000 questions each, over that of parsing their JSON."""

import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pacbayes._data.spec import Spec
from pacbayes._load.files import file_source

MODELS, QUESTIONS = 50, 2000
DATE = "2026-01-02T03-04-05.678901"
_WORDS = [f"word{number}" for number in range(5000)]


def _text(seed: int, words: int) -> str:
    return " ".join(_WORDS[(seed * 7919 + at * (seed + 31)) % 5000] for at in range(words))


def lm_eval(folder: Path, model: str, scores: list[int]) -> None:
    """A five-shot run on questions of the length of GSM8K's."""
    shots = "\n\n".join(_text(shot, 60) for shot in range(5))
    records = (
        {
            "doc_id": at,
            "doc": {"question": _text(at, 28), "answer": _text(at + 1, 32)},
            "target": _text(at + 1, 32),
            "arguments": {
                "gen_args_0": {
                    "arg_0": f"{shots}\n\nQuestion: {_text(at, 28)}\nAnswer:",
                    "arg_1": {"until": ["Question:"], "do_sample": False, "temperature": 0.0},
                }
            },
            "resps": [[_text(at + 2, 40)]],
            "filtered_resps": ["18"],
            "filter": "none",
            "metrics": ["exact_match"],
            **dict.fromkeys(["doc_hash", "prompt_hash", "target_hash"], f"{at:064x}"),
            "exact_match": float(score),
        }
        for at, score in enumerate(scores)
    )
    (folder / model).mkdir()
    (folder / model / f"results_{DATE}.json").write_text(json.dumps({"model_name": model}))
    lines = "".join(json.dumps(record) + "\n" for record in records)
    (folder / model / f"samples_sums_{DATE}.jsonl").write_text(lines)


def inspect(folder: Path, model: str, scores: list[int]) -> None:
    """The same questions in Inspect's JSON, with the messages but without the long events."""

    def sample(at: int, score: int) -> dict[str, Any]:
        asked = {"id": f"u{at}", "role": "user", "content": _text(at, 28), "source": "input"}
        answer = {"id": f"a{at}", "role": "assistant", "content": _text(at + 2, 40), "model": model}
        usage = {"input_tokens": 90, "output_tokens": 120, "total_tokens": 210}
        choices = [{"message": answer, "stop_reason": "stop"}]
        return {
            **{"id": at, "epoch": 1, "input": asked["content"], "target": "18", "metadata": {}},
            "messages": [asked, answer],
            "output": {"model": model, "choices": choices, "usage": usage},
            "scores": {"match": {"value": "IC"[score], "answer": "18", "history": []}},
            "model_usage": {model: usage},
            "uuid": f"{model}-{at}",
        }

    spec = {"task": "sums", "model": model, "run_id": model, "dataset": {"samples": len(scores)}}
    samples = list(map(sample, range(len(scores)), scores))
    log = {"version": 2, "status": "success", "eval": spec, "samples": samples}
    (folder / f"{model}.json").write_text(json.dumps(log))


def parse(folder: Path) -> None:
    for path in folder.rglob("*.json*"):
        with path.open(encoding="utf-8") as lines:
            list(map(json.loads, lines))


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    rng, spec = np.random.default_rng(0), Spec.of("leaderboard", range=(0, 1))
    print("| logs | MB | CPU seconds to read | over `json.loads` |\n" + "|---" * 4 + "|")
    for write in (lm_eval, inspect):
        with tempfile.TemporaryDirectory() as name:
            for model in range(MODELS):
                write(Path(name), f"model-{model}", rng.integers(0, 2, QUESTIONS).tolist())
            works = partial(file_source, [name], spec), partial(parse, Path(name))
            ours, peer = np.min([list(map(seconds, works)) for _ in range(2)], axis=0)
            size = sum(path.stat().st_size for path in Path(name).rglob("*.json*")) / 1e6
            print(f"| {write.__name__} | {size:.0f} | {ours:.1f} | {ours / peer:.1f} |")


if __name__ == "__main__":
    main()
