"""Send a tiny model's server many requests, bad ones among them, and check every answer."""

import argparse
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

import psutil

from scripts.benchmarks import serving, workloads
from summarize import Summarizer
from summarize.runtime.logging import quietly
from summarize.server.app import MOST_BYTES

_CLIENTS, _PARTS, _BAD_SHARE = 16, 10, 0.2
_SETTINGS = [{}, {"num_beams": 2}, {"no_repeat_ngram_size": 2}]
_BAD = [
    (b"", 422),
    (b'{"inputs": "w1', 422),
    (b"\xff\xfe", 422),
    (b'{"inputs": 7}', 422),
    (b'{"inputs": "w1", "parameters": {"num_beams": 99}}', 422),
    (b'{"inputs": "w1", "parameters": {"colour": 1}}', 422),
    (json.dumps({"inputs": ["w1"] * 65}).encode(), 422),
    (json.dumps({"inputs": "w" * MOST_BYTES}).encode(), 413),
]


def good_requests(model: str) -> list[tuple[bytes, str]]:
    """Bodies, each with the summary that it must get."""
    texts, found = [pair.chq for pair in workloads.like_meqsum(200, 100)], []
    summarizer = Summarizer.load(model, device="cpu")
    for asked in _SETTINGS:
        with quietly():
            summaries = summarizer(texts, **{k.removeprefix("num_"): v for k, v in asked.items()})
        bodies = [json.dumps({"inputs": text, "parameters": asked}).encode() for text in texts]
        found += zip(bodies, summaries, strict=True)
    return found


def is_right(answer: serving.Answer, expected: str | int) -> bool:
    if isinstance(expected, int):
        return answer.status == expected
    return answer.status == 200 and json.loads(answer.body)[0]["summary_text"] == expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    count, draw = parser.parse_args().requests, random.Random(0)
    statuses, wrong = Counter[int](), 0
    with tempfile.TemporaryDirectory() as scratch:
        tiny = workloads.random_model("random-tiny", Path(scratch, "tiny"))
        model = workloads.with_fixed_length(tiny, 8, Path(scratch, "fixed"))
        good = good_requests(model)
        with serving.serving(serving.SYSTEMS["summarize"], model, "cpu") as (port, pid):
            for _ in range(_PARTS):
                kinds = [draw.random() < _BAD_SHARE for _ in range(count // _PARTS)]
                cases = [draw.choice(_BAD) if bad else draw.choice(good) for bad in kinds]
                answers = serving.load(port, [body for body, _ in cases], _CLIENTS)
                statuses.update(answer.status for answer in answers)
                wrong += sum(not is_right(a, c[1]) for a, c in zip(answers, cases, strict=True))
                memory = psutil.Process(pid).memory_info().rss / 2**20
                print(f"{statuses.total():,} answered, {wrong} wrongly; {memory:.0f} MiB")
    print(f"By status: {dict(sorted(statuses.items()))}")
    raise SystemExit(wrong > 0)


if __name__ == "__main__":
    main()
