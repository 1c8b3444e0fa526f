"""The model to start from, where the user names none.

A few hundred pairs do not teach bart-base who said what. A model that has learnt to summarize
conversations confuses the speakers less often, which no way of training bart-base achieved.
"""

from collections.abc import Mapping
from statistics import median
from typing import Any

import regex

from summarize.data.pairs import Pair, Pairs
from summarize.evaluation.words import count_words, language_of

_FOR_CHATS: dict[str, dict[str, Any]] = {
    "default": {"model": "google/flan-t5-base"},
    "faithful": {
        "model": "google/flan-t5-large",
        "optimizer": "adafactor",
        "lr": 1e-4,
        "epochs": 1,
    },
}
_SPEAKER = regex.compile(r"(?m)^ *([^\s:][^\n:]{0,30}?) *:(?!\d)")
_PAIRS_READ = 200
# This share of the summaries must tell speakers apart. Longer sources have not been tried.
_LEAST_SHARE, _MOST_WORDS = 0.3, 400


def settings_for(pairs: Pairs, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that suit the training pairs better than the defaults, if any do.

    A named recipe other than `faithful` was measured with bart-base, and keeps it.
    """
    if "model" in given or given.get("precision") == "fp16":  # T5 overflows in fp16.
        return {}
    settings = _FOR_CHATS.get(given.get("recipe", "default"), {})
    taken = {*given, *(["epochs"] if given.keys() & {"max_steps", "epoch_factor"} else [])}
    return {k: v for k, v in settings.items() if k not in taken} if are_chats(pairs) else {}


def are_chats(pairs: Pairs) -> bool:
    """Whether the sources are short English conversations, whose summaries say who did what."""
    sample = pairs[:: len(pairs) // _PAIRS_READ + 1]
    return (
        sum(map(_tells_speakers_apart, sample)) >= _LEAST_SHARE * len(sample)
        and median(map(count_words, sample.sources())) <= _MOST_WORDS
        and language_of(list(sample.targets())) == "english"
    )


def _tells_speakers_apart(pair: Pair) -> bool:
    turns = _SPEAKER.findall(pair.chq)
    speakers = set(turns)  # A form's headings, unlike speakers, do not come twice.
    named = (regex.search(rf"(?<!\w){regex.escape(one)}(?!\w)", pair.faq) for one in speakers)
    return len(turns) > len(speakers) and sum(map(bool, named)) > 1
