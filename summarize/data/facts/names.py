"""The names of a text (people, places and drugs), and the drug that a dose belongs to."""

import re
import unicodedata

from summarize.data.facts import lexicon
from summarize.data.facts.lexicon import FUNCTION_WORDS
from summarize.data.facts.numerals import is_number_word
from summarize.data.facts.quantities import Number
from summarize.data.facts.scanning import Tokens
from summarize.data.facts.units import ADVERBS, DIMENSIONS, TIMES_OF_DAY, UNITS

# The endings by which generic names tell their class.
_GENERIC = re.compile(
    r"\w{2,}(?:pril|sartan|[aoi]lol|statin|dipine|azole|cillin|mycin|micin|cycline|floxacin|formin"
    r"|gliptin|gliflozin|glutide|izide|azide|semide|thalidone|lactone|oxetine|traline|opram|triptan"
    r"|tyline|pramine|azepam|zolam|apine|idone|codone|morphone|adol|profen|proxen|oxicam|coxib"
    r"|minophen|cetamol|fenac|pentin|gabalin|isone|olone|asone|sonide|terol|lukast|tidine|tadine"
    r"|rizine|parin|farin|xaban|grel|thyroxine|trexate|purinol|setron|osin|afil|dronate|caine"
    r"|[aeio]vir|[iuo]mab|tinib|pirin|sulin|goxin|darone|faxine|propion)"
)
# Words that stand between a drug and its dose.
_BETWEEN = frozenset(
    """, : ( - to at of is was it its it's s ' a the from up down now about around dose dosage doses
    uh um like just only tablet tablets pill pills capsule capsules oral po p.o. p.o""".split()  # noqa: SIM905
)
_NO_DRUG = frozenset(
    """continue start stop increase decrease reduce raise lower give gave prescribe order refill
    add try begin initiate switch change taper then now total plus patient doctor okay yeah yes
    maybe say said think want went put medication medicine daily per prn today every times
    mouth pain high low extra whole full additional average""".split()  # noqa: SIM905
)
_REACH = 4
_SHORT_TITLES = ("mr", "mrs", "ms", "dr", "prof")
_TITLES = (*_SHORT_TITLES, "miss", "doctor", "professor")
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


def is_generic(word: str) -> bool:
    return len(word) < 40 and _GENERIC.fullmatch(word) is not None


def is_dose(number: Number) -> bool:
    return DIMENSIONS.get(number.unit or "") in ("dose", "volume")


def drug_words(tokens: Tokens, found: list[Number]) -> list[frozenset[str]]:
    """Return the words that may name each number's drug: "metformin 500 mg", "5 mg of Valium"."""
    named, taken = [], -1
    for number in found:
        places: list[int] = []
        if number.role == "stated" and (is_dose(number) or not number.unit):
            at = number.first - 1
            while tokens[at] in _BETWEEN and at > number.first - _REACH:
                at -= 1
            before = _drug_name(tokens, at, -1) if at > taken else []
            start = tokens.past(number.stop, "of")
            after = _drug_name(tokens, tokens.past(start, "the", "my", "your"), 1)
            is_after = start > number.stop or not before
            is_after |= _has_generic(tokens, after) and not _has_generic(tokens, before)
            if after and is_after and is_dose(number):
                # In "aspirin 81 mg metformin 500 mg" the name that follows is the next dose's.
                places, taken = after + before * (start == number.stop), after[-1]
            else:
                places = before
        named.append(frozenset(tokens[at] for at in places))
    return named


def normalized(word: str) -> str:
    """Return the word in lower case, without accents."""
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def is_drug(word: str) -> bool:
    if lexicon.is_ordinary(word):
        return word in _ORDINARY_DRUGS or (is_generic(word) and word in lexicon.drugs())
    return word in lexicon.drugs()


def opens_sentence(tokens: Tokens, at: int) -> bool:
    last = at - 1
    return tokens[last] in _OPENING or tokens.is_numeral(last) or tokens.written(last).isupper()


def is_name(tokens: Tokens, at: int) -> bool:
    """Whether the token of an English text is a name, by its capital and the word lists."""
    word, written = normalized(tokens[at]), tokens.written(at)
    if not written[0].isupper() or written.isupper() or word in _TITLES or word in UNITS:
        return False
    if _follows_title(tokens, at):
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
        if any(lexicon.is_proper(normalized(tokens[i])) for i in beside):
            return tokens[max(at, *beside) + 1] != ":"
        if beside != [at - 1] or not opens_sentence(tokens, at - 1):
            return False
    if opens_sentence(tokens, at):
        return tokens[at + 1] in _VERBS or tokens[at + 1].endswith(("ed", "s"))
    return tokens[at + 1] != ":" and not tokens.is_numeral(at + 1)


def _follows_title(tokens: Tokens, at: int) -> bool:
    title = at - 1 - (tokens[at - 1] == "." and tokens[at - 2] in _SHORT_TITLES)
    return tokens[title] in _TITLES and tokens.written(title).istitle()


def _has_generic(tokens: Tokens, places: list[int]) -> bool:
    return any(is_generic(tokens[at]) for at in places)


def _drug_name(tokens: Tokens, at: int, step: int) -> list[int]:
    """The places of up to three words in a row that could be a drug's name."""
    places: list[int] = []
    while len(places) < 3 and _may_name_drug(tokens, at):
        places.append(at)
        at += step * (1 + (tokens[at + step] in ("/", "-", "(", ")")))
    return places


def _may_name_drug(tokens: Tokens, at: int) -> bool:
    word = tokens[at]
    return (
        tokens.is_content_word(at)
        and not any(word in words for words in (_NO_DRUG, _BETWEEN, UNITS, ADVERBS, TIMES_OF_DAY))
        and not word.endswith(("ed", "ing", "ly"))
        and not is_number_word(word)
    )
