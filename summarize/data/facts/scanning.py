"""A text as a row of words, numerals and signs, and the language that it is in."""

import re
from collections import Counter
from functools import cached_property

from summarize.data.facts.lexicon import FUNCTION_WORDS

_TOKEN = re.compile(
    r"(?i:\b(?:[btq]\.i\.d|q\.d|q\.?h\.s|p\.o|i\.u)\b\.?)"
    r"|[¼-¾⅐-⅞]|[^\W\d_¼-¾⅐-⅞²³¹]+"
    r"|\d{1,3}(?:[ \u00a0\u2009\u202f]\d{3}(?![\d/])){1,5}(?<![\d/]\d{3} \d{3})"
    r"|(?:(?<![\w.)])\.)?\d{1,30}(?:[.,·]\d{1,30}){0,8}"
    r"|\S|\n"
)
_DASHES = dict.fromkeys(map(ord, "‐‑‒–−"), "-") | {ord("’"): "'", ord("⁄"): "/"}
# Common words of the languages whose spoken numbers `text2num` reads.
_COMMON = {
    "en": " ".join(FUNCTION_WORDS),
    "fr": "le la les et est je il elle des du une un pour avec pas dans par depuis de ans fois",
    "es": "el la los las y es de que una un por para con del tengo tiene hace al años veces",
    "pt": "o os as e é de que uma um por para com do da não tenho tem há ao anos vezes",
    "de": "der die das und ist ich sie er ein eine mit für nicht seit von den hat habe am im",
    "nl": "de het een en is ik van met voor niet sinds heb heeft zij hij op jaar keer",
    "da": "og er jeg det en et med for ikke har på af til hun han om år gange",
    "it": "il lo la gli e è di che una un con ho ha da del al anni volte",
}
_MARKERS = {language: words.split() for language, words in _COMMON.items()}


class Tokens:
    """A text's tokens, by index. `tokens[i]` is in lower case, and empty beyond either end."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._matches = list(_TOKEN.finditer(text if text.isascii() else text.translate(_DASHES)))
        self.words = [match[0].lower() for match in self._matches]

    def __getitem__(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""

    def __len__(self) -> int:
        return len(self.words)

    def written(self, at: int) -> str:
        return self._matches[at][0] if self[at] else ""

    def span(self, first: int, stop: int) -> tuple[int, int]:
        """Return the span of characters from token `first` to the token before `stop`."""
        return self._matches[first].start(), self._matches[stop - 1].end()

    def is_joined(self, at: int) -> bool:
        """Whether the token follows the one before it with no space."""
        return 0 < at < len(self) and self._matches[at - 1].end() == self._matches[at].start()

    def is_numeral(self, at: int) -> bool:
        return self[at][-1:].isdecimal()

    def is_content_word(self, at: int) -> bool:
        return self[at].isalpha() and self[at] not in FUNCTION_WORDS

    def past(self, at: int, *skipped: str) -> int:
        """Return `at + 1` if the token is one of `skipped`, and otherwise `at`."""
        return at + (self[at] in skipped)

    @cached_property
    def languages(self) -> tuple[str, ...]:
        """The languages with the most of their common words in the text. English wins a tie."""
        counts = Counter(self.words)
        found = {name: sum(counts.get(w, 0) for w in words) for name, words in _MARKERS.items()}
        most = max(found.values())
        return tuple(name for name in found if found[name] == most)
