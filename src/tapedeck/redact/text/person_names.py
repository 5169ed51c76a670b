"""What a person's name looks like, in any letter case and script."""

import re
import unicodedata
from collections.abc import Iterable

from tapedeck.redact.text.everyday_words import EVERYDAY_WORDS, NO_NAME_WORDS

PARTICLES = frozenset({
    "af", "al", "av", "bin", "binti", "da", "das", "de", "del", "della", "den", "der", "des", "di", "do", "dos", "du",
    "el", "ibn", "la", "las", "le", "los", "op", "st", "te", "ten", "ter", "van", "vom", "von", "zu", "zur",
})  # fmt: skip
TITLES = frozenset({"mr", "mrs", "ms", "mx", "miss", "dr", "prof", "herr", "frau", "mme", "sr", "sra", "jr"})
_ENDS_OF_ORGANISATIONS = frozenset({
    "company", "corp", "corporation", "department", "desk", "gmbh", "group", "inc", "llc", "llp", "ltd", "office",
    "plc", "services", "shop", "store", "support", "team",
})  # fmt: skip
UNSPACED_LETTERS = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Chinese, Japanese and Korean, in which no space sets a name apart from the text around it."""
UNSPACED = re.compile(f"[{UNSPACED_LETTERS}]+")

_MARKS = r"\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e"  # accents and vowel signs, which `\w` leaves out
_PART = rf"[^\W\d_](?:[^\W\d_]|[{_MARKS}]|['’-][^\W\d_])*+"
_BETWEEN_PARTS = r"[.,]? {1,2}(?:['’](?=t ))?|\.(?=[A-Z]\.)|\u3000|(?<=[A-Z]{2})/(?=[A-Z]{2})"  # a ticket has `LEE/ANN`
_FULL_NAME = re.compile(rf"{_PART}(?:(?:{_BETWEEN_PARTS}){_PART}){{1,6}}\.?")
_SINGLE_NAME = re.compile(_PART)
LONGEST_NAME = 80
"""A longer text is not taken for a name."""
_SHORTEST_WORD = 3
"""A shorter word may as well be initials or an abbreviation, so it is no name by itself."""
_LONGEST_UNSPACED_NAME = 5
"""Without spaces, only its length tells a name from a sentence."""
_WITHOUT_DECOMPOSITION = str.maketrans(
    {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i"}
)
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})


def is_full_name(value: str) -> bool:
    """Whether a value can be a name of several words, such as `ana de la Cruz` or `LEE, ANN`."""
    if UNSPACED.fullmatch(value):
        return 1 < len(value) <= _LONGEST_UNSPACED_NAME
    if len(value) > LONGEST_NAME or not _FULL_NAME.fullmatch(value):
        return False
    return not names_no_person(value)


def is_name(value: str) -> bool:
    """Whether a value can be a full name, or one capitalized word that has no other meaning."""
    if is_full_name(value):
        return True
    if not _SHORTEST_WORD <= len(value) <= LONGEST_NAME:
        return False
    if not value.istitle() or not _SINGLE_NAME.fullmatch(value):
        return False
    return value.lower() not in EVERYDAY_WORDS


def names_no_person(value: str) -> bool:
    """Whether one of its words shows a value to be a sentence, a role or a company."""
    return not NO_NAME_WORDS.isdisjoint(re.findall(r"\w{2,}", value.lower()))


def is_organisation(value: str) -> bool:
    """Whether a text ends in a word such as `Ltd` or `Team`, or has only words for roles, as `Admin User` does."""
    words = re.findall(r"\w{2,}", value.lower())
    return NO_NAME_WORDS.issuperset(words) or words[-1] in _ENDS_OF_ORGANISATIONS


def initials(words: Iterable[str]) -> str:
    return "".join(word[0] for word in words)


def is_telling(word: str) -> bool:
    """Whether a lower-case word of a name is unlikely to mean anything else."""
    return len(word) >= _SHORTEST_WORD and word not in PARTICLES and word not in EVERYDAY_WORDS


def without_accents(text: str) -> str:
    """A text as it is typed in ASCII, as far as it has Latin letters."""
    decomposed = unicodedata.normalize("NFKD", text.translate(_WITHOUT_DECOMPOSITION))
    bare = re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", decomposed)
    return unicodedata.normalize("NFC", bare)


def name_spellings(name: str) -> list[str]:
    """A name in lower case, and as a user name writes it: `müller`, `muller` and `mueller`."""
    lower = lower_case(name)
    if lower.isascii():
        return [lower]
    from_capitals = lower.replace("ı", "i")  # both are an `I` there
    spellings = [lower, from_capitals, without_accents(lower), without_accents(lower.translate(_UMLAUTS))]
    return list(dict.fromkeys(spellings))


def lower_case(text: str) -> str:
    """A text in lower case, and of the same length: `İ` alone would become two characters."""
    return text.replace("İ", "i").lower()
