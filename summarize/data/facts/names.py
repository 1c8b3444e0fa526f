"""The names of a text: people, places and drugs, but not headings or ordinary words."""

import unicodedata

from summarize.data.facts import lexicon
from summarize.data.facts.drugs import is_generic
from summarize.data.facts.scanning import Tokens
from summarize.data.facts.units import UNITS
from summarize.data.focus import FUNCTION_WORDS

_SHORT_TITLES = ("mr", "mrs", "ms", "dr", "prof")
TITLES = (*_SHORT_TITLES, "miss", "doctor", "professor")
_VERBS = ("will", "is", "was", "has", "had", "says", "said", "reports", "presents", "and", "'")
# Drugs that are also ordinary words. The list of drugs has "water" and "alcohol" as well.
_ORDINARY_DRUGS = frozenset(
    """morphine codeine heroin cocaine methadone lithium fentanyl nitroglycerin digitalis quinine
    epinephrine adrenaline amphetamine melatonin estrogen progesterone cortisone""".split()  # noqa: SIM905
)
# The English list has these with a capital too, but they seldom name anyone.
_NO_NAMES = frozenset(
    """father mother sister brother son head back chest heart blood skin gait hand foot left right
    north south east west see free tab day fahrenheit celsius""".split()  # noqa: SIM905
)
_OPENING = ("", "\n", ".", "!", "?", ":", ";", "-", "•", "*", '"', "“", "(", ")", "]", "/", "—")


def plain(word: str) -> str:
    """The word in lower case, without accents."""
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def is_drug(word: str) -> bool:
    if lexicon.is_ordinary(word):
        return word in _ORDINARY_DRUGS or (is_generic(word) and word in lexicon.drugs())
    return word in lexicon.drugs()


def follows_title(tokens: Tokens, at: int) -> bool:
    title = at - 1 - (tokens[at - 1] == "." and tokens[at - 2] in _SHORT_TITLES)
    return tokens[title] in TITLES and tokens.written(title).istitle()


def opens_sentence(tokens: Tokens, at: int) -> bool:
    return (
        tokens[at - 1] in _OPENING or tokens.is_numeral(at - 1) or tokens.written(at - 1).isupper()
    )


def is_name(tokens: Tokens, at: int) -> bool:
    """Whether the token of an English text is a name, by its capital and the word lists."""
    word, written = plain(tokens[at]), tokens.written(at)
    if not written[0].isupper() or written.isupper() or word in TITLES or word in UNITS:
        return False
    if follows_title(tokens, at):
        return word not in FUNCTION_WORDS
    if word in _NO_NAMES:
        return False
    if tokens[at + 1] == ":" and opens_sentence(tokens, at) and not lexicon.is_proper(word):
        return False
    if not lexicon.is_ordinary(word):
        return lexicon.is_proper(word) or (len(word) > 3 and not lexicon.is_well_formed(word))
    if word in FUNCTION_WORDS or not lexicon.is_proper(word):
        return False
    # Both a word and a name, as "Mark" and "Brown" are: its neighbours decide.
    beside = [i for i in (at - 1, at + 1) if tokens.written(i).istitle() and tokens[i].isalpha()]
    if beside := [i for i in beside if tokens[i] not in FUNCTION_WORDS]:
        if any(lexicon.is_proper(plain(tokens[i])) for i in beside):
            return tokens[max(at, *beside) + 1] != ":"
        if beside != [at - 1] or not opens_sentence(tokens, at - 1):
            return False
    if opens_sentence(tokens, at):
        return tokens[at + 1] in _VERBS or tokens[at + 1].endswith(("ed", "s"))
    return tokens[at + 1] != ":" and not tokens.is_numeral(at + 1)
