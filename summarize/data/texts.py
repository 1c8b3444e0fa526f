"""Texts as lines, chunks and sentences, with a corpus's sentence marks such as <t> and <n>."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import regex

from summarize.runtime.logging import log

_CHARACTERS_AT_ONCE = 500_000
_TEXTS_AT_ONCE = 2048

# Added to a signature when marks were taken out of the texts that it scores.
SIGNATURE = "|marks:removed"
_IN_ANY_TEXT = r"</?[tsS]>|</?sent>|<[nq]>|NEWLINE_CHAR"
# In a source these part its fields, as in "question [SEP] context", and a model may know them.
_IN_A_SUMMARY = r"<(?:sep|SEP|eos|EOS|pad)>|\[(?:X_)?SEP\]"
SOURCE_MARK = regex.compile(_IN_ANY_TEXT)
SUMMARY_MARK = regex.compile(f"{_IN_ANY_TEXT}|{_IN_A_SUMMARY}")
_TAG = r"(?:think|thinking|thought|reasoning)"
# A chat template may write the opening tag itself, and a cut-off answer lacks the closing one.
_REASONING = regex.compile(
    rf"(?s:.*)(?:</{_TAG}>|\[/THINK\]|<\|channel\|>final<\|message\|>)"
    rf"|\s*(?:<{_TAG}>|\[THINK\]|<\|channel\|>analysis)(?s:.*)",
    regex.IGNORECASE,
)
_SENTENCE_END = regex.compile(r"""\p{Sentence_Terminal}["'”’»)\] ]*\s*\Z""")
_END_CHARACTERS = 8
# A mark runs through a file if this share of the texts has it between sentences, or that anywhere.
_BETWEEN_SENTENCES, _ANYWHERE = 0.1, 0.8


def in_chunks(texts: Iterable[str]) -> Iterator[list[str]]:
    """Yield the texts in lists that are long enough for batch work, and small in memory."""
    chunk, size = [], 0
    for text in texts:
        chunk.append(text)
        size += len(text)
        if size >= _CHARACTERS_AT_ONCE or len(chunk) == _TEXTS_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def one_line(text: str) -> str:
    return " ".join(text.splitlines())


def may_have_marks(text: str) -> bool:
    """Whether a text may have a mark, by a test that is many times quicker than a search."""
    return "<" in text or "SEP]" in text or "NEWLINE_CHAR" in text


def as_source(sentences: Iterable[str]) -> str:
    """Join sentences with a space, or with a line break after one that has no full stop."""
    return "".join(s + (" " if _ends_sentence(s, len(s)) else "\n") for s in sentences if s).strip()


def as_summary(sentences: Iterable[str]) -> str:
    """Join sentences a line each, which is how ROUGE-Lsum knows them."""
    return "\n".join(filter(None, sentences))


def _ends_sentence(text: str, at: int) -> bool:
    return _SENTENCE_END.search(text[max(0, at - _END_CHARACTERS) : at]) is not None


def _kind(mark: str) -> str:
    return mark.replace("/", "")


def _kinds_between_sentences(text: str, marks: Iterable[regex.Match]) -> set[str]:
    """Return the kinds of the marks at the text's start, or after a full stop or such a mark."""
    kinds, starts = set(), {0}
    for mark in marks:
        if mark.start() in starts or _ends_sentence(text, mark.start()):
            kinds.add(_kind(mark[0]))
            starts.add(mark.end())
    return kinds


@dataclass(frozen=True)
class Marks:
    """The sentence marks that run through some texts. Any other is ordinary text."""

    kinds: frozenset[str] = frozenset()

    @classmethod
    def survey(cls, texts: Iterable[str], mark: regex.Pattern) -> tuple["Marks", str | None]:
        """Return the texts' marks, and one that stands between sentences too seldom to count."""
        total, anywhere, between = 0, Counter[str](), Counter[str]()
        for text in filter(None, texts):
            total += 1
            if not may_have_marks(text):
                continue
            found = list(mark.finditer(text))
            anywhere.update({_kind(match[0]) for match in found})
            between.update(_kinds_between_sentences(text, found))
        kinds = {
            kind
            for kind, count in anywhere.items()
            if between[kind] >= max(min(2, total), _BETWEEN_SENTENCES * total)
            or count >= max(2, _ANYWHERE * total)
        }
        return cls(frozenset(kinds)), min(between.keys() - kinds, default=None)

    def announce(self, where: str, seldom: str | None) -> None:
        if self.kinds:
            log.info(
                f"{where}: {', '.join(sorted(self.kinds))} marks the sentences throughout, and is "
                "read as a sentence's end. --keep-marks keeps it as text."
            )
        if seldom:
            log.warning(
                f"{where}: {seldom} looks like a sentence mark, but is in so few texts that it "
                "stays text. If it is a mark, remove it."
            )

    def _places(self, text: str) -> Iterator[regex.Match]:
        return (m for m in SUMMARY_MARK.finditer(text) if _kind(m[0]) in self.kinds)

    def are_in(self, text: str) -> bool:
        return bool(self.kinds) and next(self._places(text), None) is not None

    def split(self, text: str) -> list[str]:
        """Return the text's sentences, without the marks."""
        cuts = [0, *(at for mark in self._places(text) for at in mark.span()), len(text)]
        return [text[start:end].strip() for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def without_marks(summaries: Sequence[str], where: str) -> list[str]:
    """Return the summaries with a line break for each mark that runs through them."""
    marks, seldom = Marks.survey(summaries, SUMMARY_MARK)
    marks.announce(where, seldom)
    return [as_summary(marks.split(text)) if marks.are_in(text) else text for text in summaries]


def signed(scores: dict[str, Any]) -> dict[str, Any]:
    """Return the content of scores.json, with each signature saying that marks were removed."""
    inner = {k: signed(v) for k, v in scores.items() if isinstance(v, dict) and "signature" in v}
    return scores | inner | {"signature": scores["signature"] + SIGNATURE}


def without_reasoning(text: str) -> str:
    """Return a model's answer without the reasoning before it, as in <think>...</think>."""
    return text[found.end() :] if (found := _REASONING.match(text)) else text
