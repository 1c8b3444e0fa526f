"""Taking out of summaries what a model or a toolkit left in: reasoning, tokens, subword marks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import regex

from summarize.runtime.logging import log

_TAG = r"(?:think|thinking|thought|reasoning)"
# A chat template may write the opening tag itself, and a cut-off answer lacks the closing one.
_REASONING = regex.compile(
    rf"(?s:.*)(?:</{_TAG}>|\[/THINK\]|<\|channel\|>final<\|message\|>)"
    rf"|\s*(?:<{_TAG}>|\[THINK\]|<\|channel\|>analysis)(?s:.*)",
    regex.IGNORECASE,
)
_TOKENS = (
    r"(?:\s*(?:<[|｜][\w▁]{1,40}[|｜]>|<(?:bos|end_of_turn|extra_id_\d+)>|\[(?:CLS|PAD)\]"
    r"|</?(?:(?:final_)?answer|summary|output|response)>)\s*)+"
)
_FIRST_TOKENS, _LAST_TOKENS = regex.compile(_TOKENS), regex.compile(_TOKENS, regex.REVERSE)


def _from_bytes(text: str) -> str:
    from tokenizers.decoders import ByteLevel

    return ByteLevel().decode(text.split())


class _Subwords(NamedTuple):
    """A way to mark pieces of words. It is in use with more than `share` marks to a word."""

    mark: str
    pattern: str
    share: float
    join: Callable[[str], str]


_SUBWORDS = (
    _Subwords("@@", r"[^\s@]@@(?: |$)", 0, lambda text: regex.sub(r"@@(?: |$)", "", text)),
    _Subwords("￭", "￭", 0, lambda text: regex.sub(" ?￭ ?", "", text)),
    # News corpora mask digits, as in "the ##th".
    _Subwords("##", r"\w ##\w", 0.01, lambda text: regex.sub(r" ##(?=\w)", "", text)),
    _Subwords("▁", r"▁\w", 0.01, lambda text: text.replace(" ", "").replace("▁", " ")),
    _Subwords("</w>", "</w>", 0.2, lambda text: text.replace(" ", "").replace("</w>", " ")),
    # It is also a letter of Maltese.
    _Subwords("Ġ", "Ġ", 0.3, _from_bytes),
)


def postprocessed(summaries: Sequence[str], where: str) -> list[str]:
    """Return the summaries as a reader would get them, and say what was taken out of `where`."""
    texts = list(summaries)

    def apply(change: Callable[[str], str], what: str) -> None:
        changed = [(at, new) for at, text in enumerate(texts) if (new := change(text)) != text]
        for at, new in changed:
            texts[at] = new.strip()
        if changed:
            log.info(
                f"{where}: {what} in {len(changed):,} of {len(texts):,} texts. --keep-marks "
                "scores the texts as they stand."
            )

    words = sum(len(text.split()) for text in texts)
    for scheme in _SUBWORDS:
        marks = sum(len(regex.findall(scheme.pattern, t)) for t in texts if scheme.mark in t)
        if marks > scheme.share * words:
            apply(scheme.join, f"words are joined at the subword mark {scheme.mark}")
            break
    apply(_without_reasoning, "reasoning, as in <think>, is left out")
    apply(_without_control_tokens, "control tokens are left out")
    return texts


def _without_reasoning(text: str) -> str:
    return text[found.end() :] if (found := _REASONING.match(text)) else text


def _without_control_tokens(text: str) -> str:
    """The text without the control tokens at its two ends."""
    first, last = _FIRST_TOKENS.match(text), _LAST_TOKENS.match(text)
    return text[first.end() if first else 0 : last.start() if last else None]
