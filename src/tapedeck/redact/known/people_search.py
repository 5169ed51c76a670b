"""Find known people in a text: a joined name, a user name, a name alone in a sentence, or a postcode in an address."""

import re
from collections.abc import Iterator
from itertools import filterfalse
from typing import NamedTuple

from tapedeck.redact.known.people import DOUBTFUL, IN_EMAIL, POSTCODE, SURE, WORD, KnownPeople
from tapedeck.redact.known.surrogates import copy_capitals
from tapedeck.redact.text.everyday_words import EVERYDAY_WORDS
from tapedeck.redact.text.person_names import LONGEST_NAME, PARTICLES, TITLES, UNSPACED_LETTERS, is_telling, lower_case

_LETTERS = rf"[{UNSPACED_LETTERS}]|[^\W\d_{UNSPACED_LETTERS}]++"
_ANY_WORD = re.compile(_LETTERS)
_RUNS_ON = r"\d{5}|\d+[A-Za-z]|[\w.+-]{0,64}+@[\w-]++\."
_WORD = re.compile(rf"[{UNSPACED_LETTERS}]|(?<![^\W_{UNSPACED_LETTERS}])(?:{_LETTERS})(?!{_RUNS_ON})")
"""Letters that are no part of a random text or an e-mail address. A user name may end in a short number."""
_GAP = re.compile(r"[.,]?[ \xa0\u3000]{0,2}|[_+/'’-]")
_MOST_WORDS = 6
"""Every run of words around a known one is looked up, so the length of a run is bounded."""
_SHORTEST_BEFORE_NUMBER = 4
"""Fewer letters before a number are too easily something other than a user name such as `marta84`."""
_GREETING_REACH = 16
"""How many characters before a word are searched for a greeting or a title. The longest greeting fits."""
_GREETINGS = "dear|hi|hello|hey|thanks|thank you|welcome(?: back)?|hallo|lieber?|bonjour|hola|ciao"
_ADDRESSED = re.compile(rf"\b(?:(?:{_GREETINGS}),?|(?:{'|'.join(sorted(TITLES))})\.?) \Z", re.IGNORECASE)
_INSIDE_A_VALUE = re.compile(r"[/@=_(]|[.-]\w")
_NEXT_WORD = re.compile(r" ([^\W\d_]{2,})")
_USER_NAME_END = re.compile(r"[._-]?\d{0,4}")
_POSTCODE = re.compile(r"\d(?<![\w.-]\d)\d{3,5}(?:(?= [A-Z][a-z])|(?<=\b[A-Z]{2} \d{5})(?!\w))")
"""A postcode before its town, or after its state."""
_ASCII_NON_LETTERS = bytes(byte for byte in range(128) if not chr(byte).isalpha())
_LOWER_OR_SPACE = bytes.maketrans(_ASCII_NON_LETTERS, b" " * len(_ASCII_NON_LETTERS)).lower()
"""Turns ASCII letters into lower case, and the rest of ASCII into spaces."""


class Mention(NamedTuple):
    """A span of a text that names a known person, with its replacement."""

    start: int
    end: int
    new: str


class _Form(NamedTuple):
    """Neighbouring words of a text whose letters are in the table of known people."""

    sign: str
    words: list[re.Match[str]]
    stand_in: str

    @property
    def first_word(self) -> re.Match[str]:
        return self.words[0]


def may_mention_people(people: KnownPeople, text: str) -> bool:
    """A quick test that rules out most texts, and never one in which `find_people` finds something."""
    if not people:
        return False
    for form in _find_forms(people, text):
        if form.sign != WORD or form.first_word.group() not in EVERYDAY_WORDS:
            return True
    return any(_find_postcodes(people, text))


def confirm_names(people: KnownPeople, text: str, *, is_user: bool) -> None:
    """Learn the forms that a text shows to be names.

    A doubtful form is one if it follows an `@`, or is the whole of a text that `is_user`. The words of an e-mail
    address are one if they are written with a space and capitals.
    """
    for form in _find_forms(people, text):
        if form.sign == DOUBTFUL and _is_user_name(form, text, is_user):
            people.add(SURE, _letters(form.words), form.stand_in)
        elif form.sign == IN_EMAIL:
            people.learn_name(_as_written(form.words))


def find_people(people: KnownPeople, text: str, *, is_user: bool = False) -> list[Mention]:
    """Find the known people in a text. `is_user` says that the whole text may be one word of a name."""
    new_words: dict[tuple[int, int], str] = {}
    for form in _find_forms(people, text):
        if form.sign == WORD:
            is_name = _is_name_alone(people, form.first_word, is_user)
        else:
            is_name = _is_joined_name(form)
        if not is_name or not form.stand_in:
            continue
        unused = form.stand_in
        for word in form.words:
            old = word.group()
            new_words.setdefault(word.span(), copy_capitals(old, unused[: len(old)]))
            unused = unused[len(old) :]
    mentions = _join_neighbours(text, new_words)
    mentions += _find_postcodes(people, text)
    return mentions


def _join_neighbours(text: str, new_words: dict[tuple[int, int], str]) -> list[Mention]:
    """Make one mention of each run of replaced words that can be one name."""
    mentions: list[Mention] = []
    for (start, end), new in sorted(new_words.items()):
        last = mentions[-1] if mentions else None
        if last and end - last.start <= LONGEST_NAME and _GAP.fullmatch(text, last.end, start):
            gap = text[last.end : start]
            mentions[-1] = Mention(last.start, end, last.new + gap + new)
        else:
            mentions.append(Mention(start, end, new))
    return mentions


def _is_user_name(form: _Form, text: str, is_user: bool) -> bool:
    """Whether a form has no space in it, and follows an `@` or is the whole of a text that `is_user`."""
    if " " in _as_written(form.words):
        return False
    start = form.first_word.start()
    if text[max(start - 2, 0) : start] in ("@", " @"):
        return True
    return is_user and start == 0 and bool(_USER_NAME_END.fullmatch(text, form.words[-1].end()))


def _find_forms(people: KnownPeople, text: str) -> Iterator[_Form]:
    """Find every form that holds a known word. Forms may overlap."""
    known = people.known_among(_distinct_words(text))
    if not known:
        return
    words = list(_WORD.finditer(text))
    for at, word in enumerate(words):
        if lower_case(word.group()) not in known:
            continue
        first = _farthest_neighbour(words, at, step=-1)
        last = _farthest_neighbour(words, at, step=1)
        for start in range(first, at + 1):
            for end in range(at, min(last + 1, start + _MOST_WORDS)):
                if form := _look_up(people, words[start : end + 1]):
                    yield form


def _distinct_words(text: str) -> set[str]:
    """The words of a text in lower case. Every message comes this way, so only those beyond ASCII take a pattern."""
    words = set(text.encode(errors="replace").translate(_LOWER_OR_SPACE).decode().split())
    if not text.isascii():
        beyond_ascii = " ".join(filterfalse(str.isascii, words))
        words.update(_ANY_WORD.findall(lower_case(beyond_ascii)))
    return words


def _farthest_neighbour(words: list[re.Match[str]], at: int, step: int) -> int:
    """The farthest word in one direction that may be part of the same name."""
    for _ in range(_MOST_WORDS - 1):
        left, right = sorted((at, at + step))
        if left < 0 or right == len(words):
            break
        if not _GAP.fullmatch(words[at].string, words[left].end(), words[right].start()):
            break
        at += step
    return at


def _look_up(people: KnownPeople, words: list[re.Match[str]]) -> _Form | None:
    letters = _letters(words)
    signs = (WORD, SURE, DOUBTFUL) if len(words) == 1 else (SURE, DOUBTFUL)
    for sign in signs:
        if stand_in := people.get(sign, letters):
            return _Form(sign, words, stand_in)
    if len(words) > 1 and people.get(IN_EMAIL, letters) and _is_written_as_name(words):
        return _Form(IN_EMAIL, words, "")
    return None


def _is_joined_name(form: _Form) -> bool:
    """Whether a form is a name here. A doubtful one needs its capitals, and so does an initial beside a space."""
    written = _as_written(form.words)
    if written.endswith(("'s", "’s")):
        return False
    if " " in written and any(_is_small_initial(word.group()) for word in form.words):
        return False
    return form.sign == SURE or _is_written_as_name(form.words)


def _is_small_initial(word: str) -> bool:
    return len(word) == 1 and word.islower()


def _is_written_as_name(words: list[re.Match[str]]) -> bool:
    """Whether words stand apart and have capitals, particles aside. `A` and `I` are no initials without their dot."""
    written = _as_written(words)
    if " " not in written or written.startswith(("A ", "I ")) or written.islower():
        return False
    for word in words:
        letters = word.group()
        if not letters[0].isupper() and letters not in PARTICLES:
            return False
    return True


def _is_name_alone(people: KnownPeople, word: re.Match[str], is_user: bool) -> bool:
    """Whether one word is a name by its place in a sentence. Before another capital, it names something else."""
    text = word.string
    name = word.group()
    start, end = word.span()
    if text[end : end + 1].isdigit():
        return len(name) >= _SHORTEST_BEFORE_NUMBER and is_telling(lower_case(name))
    if len(name) == 1 or _INSIDE_A_VALUE.match(text, end):
        return False
    starts_longer_name = _is_before_unknown_capital(people, word)
    if _ADDRESSED.search(text, max(start - _GREETING_REACH, 0), start):
        return is_telling(lower_case(name)) or (name.istitle() and not starts_longer_name)
    if not name[0].isupper() or not is_telling(lower_case(name)) or starts_longer_name:
        return False
    if text.strip(" \t\r,") == name:
        return is_user
    return " " in text and text[start - 1 : start] not in ("/", "_", ".", "=")


def _is_before_unknown_capital(people: KnownPeople, word: re.Match[str]) -> bool:
    """Whether the next word starts with a capital, and is in no known name."""
    following = _NEXT_WORD.match(word.string, word.end())
    if not following:
        return False
    next_word = following.group(1)
    return next_word[0].isupper() and not people.get(WORD, lower_case(next_word))


def _find_postcodes(people: KnownPeople, text: str) -> Iterator[Mention]:
    if not people.has_postcodes:
        return
    for match in _POSTCODE.finditer(text):
        if stand_in := people.get(POSTCODE, match.group()):
            yield Mention(match.start(), match.end(), stand_in)


def _letters(words: list[re.Match[str]]) -> str:
    return lower_case("".join([word.group() for word in words]))


def _as_written(words: list[re.Match[str]]) -> str:
    """The text from the first of these words to the last."""
    first = words[0]
    return first.string[first.start() : words[-1].end()]
