"""Find known people in a text: a joined name, a user name, a name alone in a sentence, or a postcode in an address."""

import re
from collections.abc import Iterator
from itertools import filterfalse
from typing import NamedTuple

from tapedeck.redact.known.people import DOUBTFUL, IN_EMAIL, POSTCODE, SURE, WORD, KnownPeople
from tapedeck.redact.text.everyday_words import EVERYDAY_WORDS
from tapedeck.redact.text.person_names import LONGEST_NAME, PARTICLES, TITLES, UNSPACED_LETTERS, is_telling, lower_case

_LETTERS = rf"[{UNSPACED_LETTERS}]|[^\W\d_{UNSPACED_LETTERS}]++"
_ANY_WORD = re.compile(_LETTERS)
_RUNS_ON = r"\d{5}|\d+[A-Za-z]|[\w.+-]{0,64}+@[\w-]++\."
_WORD = re.compile(rf"[{UNSPACED_LETTERS}]|(?<![^\W_{UNSPACED_LETTERS}])(?:{_LETTERS})(?!{_RUNS_ON})")
"""Letters that are no part of a random text or an e-mail address. A user name may end in a short number."""
_GAP = re.compile(r"[.,]?[ \xa0\u3000]{0,2}|[_+'’-]")
_MOST_WORDS = 6
_GREETINGS = "dear|hi|hello|hey|thanks|thank you|welcome(?: back)?|hallo|lieber?|bonjour|hola|ciao"
_ADDRESSED = re.compile(rf"\b(?:(?:{_GREETINGS}),?|(?:{'|'.join(sorted(TITLES))})\.?) \Z", re.IGNORECASE)
_INSIDE_A_VALUE = re.compile(r"[/@=_(]|[.-]\w")
_NEXT_WORD = re.compile(r" ([^\W\d_]{2,})")
_USER_NAME_END = re.compile(r"[._-]?\d{0,4}")
_POSTCODE = re.compile(r"\d(?<![\w.-]\d)\d{3,5}(?:(?= [A-Z][a-z])|(?<=\b[A-Z]{2} \d{5})(?!\w))")
"""A postcode before its town, or after its state."""
_LOWER_OR_SPACE = bytes(byte if byte > 127 or chr(byte).isalpha() else ord(" ") for byte in range(256)).lower()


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


def may_mention_people(people: KnownPeople, text: str) -> bool:
    """A quick test that rules out most texts, and never one in which `find_people` finds something."""
    if not people:
        return False
    for form in _find_forms(people, text):
        if form.sign != WORD or form.words[0][0] not in EVERYDAY_WORDS:
            return True
    return any(_find_postcodes(people, text))


def confirm_names(people: KnownPeople, text: str, *, is_user: bool) -> None:
    """Learn the forms that a text shows to be names.

    A doubtful form is one if it follows an `@`, or is the whole of a text that `is_user`. The words of an e-mail
    address are one if they are written with a space and capitals.
    """
    for form in _find_forms(people, text):
        start, end = form.words[0].start(), form.words[-1].end()
        is_whole = start == 0 and _USER_NAME_END.fullmatch(text, end)
        is_handle = text[max(start - 2, 0) : start] in ("@", " @")
        if form.sign == DOUBTFUL and " " not in text[start:end] and ((is_user and is_whole) or is_handle):
            people.add(SURE, _letters(form.words), form.stand_in)
        elif form.sign == IN_EMAIL:
            people.learn_name(text[start:end])


def find_people(people: KnownPeople, text: str, *, is_user: bool = False) -> list[Mention]:
    """Find the known people in a text. `is_user` says that the whole text may be one word of a name."""
    new_words: dict[tuple[int, int], str] = {}
    for form in _find_forms(people, text):
        is_name = _is_name_alone(people, form.words[0], is_user) if form.sign == WORD else _is_joined_name(form)
        if is_name and form.stand_in:
            letters = iter(form.stand_in)
            for word in form.words:
                new_words.setdefault(word.span(), "".join([_in_case_of(old, next(letters)) for old in word[0]]))
    mentions: list[Mention] = []
    for (start, end), new in sorted(new_words.items()):
        if mentions and end - mentions[-1].start <= LONGEST_NAME and _GAP.fullmatch(text, mentions[-1].end, start):
            last = mentions.pop()
            start, new = last.start, last.new + text[last.end : start] + new
        mentions.append(Mention(start, end, new))
    return mentions + list(_find_postcodes(people, text))


def _find_forms(people: KnownPeople, text: str) -> Iterator[_Form]:
    """Find every form that holds a known word. Forms may overlap."""
    if not (known := people.known_among(_distinct_words(text))):
        return
    words = list(_WORD.finditer(text))
    for at, word in enumerate(words):
        if lower_case(word[0]) not in known:
            continue
        first, last = _neighbours(words, at, -1), _neighbours(words, at, 1)
        for start in range(first, at + 1):
            for end in range(at, min(last + 1, start + _MOST_WORDS)):
                if form := _look_up(people, words[start : end + 1]):
                    yield form


def _distinct_words(text: str) -> set[str]:
    """The words of a text in lower case. Every message comes this way, so only those beyond ASCII take a pattern."""
    words = set(text.encode(errors="replace").translate(_LOWER_OR_SPACE).decode().split())
    if not text.isascii():
        words.update(_ANY_WORD.findall(lower_case(" ".join(filterfalse(str.isascii, words)))))
    return words


def _neighbours(words: list[re.Match[str]], at: int, step: int) -> int:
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
    for sign in (WORD, SURE, DOUBTFUL) if len(words) == 1 else (SURE, DOUBTFUL):
        if stand_in := people.get(sign, letters):
            return _Form(sign, words, stand_in)
    if len(words) > 1 and people.get(IN_EMAIL, letters) and _is_written_as_name(words):
        return _Form(IN_EMAIL, words, "")
    return None


def _is_joined_name(form: _Form) -> bool:
    """Whether a form is a name here. A doubtful one needs its capitals, and so does an initial beside a space."""
    text, start, end = form.words[0].string, form.words[0].start(), form.words[-1].end()
    has_small_initial = any(len(word[0]) == 1 and word[0].islower() for word in form.words)
    if (has_small_initial and " " in text[start:end]) or text.endswith(("'s", "’s"), start, end):
        return False
    return form.sign == SURE or _is_written_as_name(form.words)


def _is_written_as_name(words: list[re.Match[str]]) -> bool:
    """Whether words stand apart and have capitals, particles aside. `A` and `I` are no initials without their dot."""
    written = words[0].string[words[0].start() : words[-1].end()]
    if " " not in written or written.startswith(("A ", "I ")) or written.islower():
        return False
    return all(word[0][0].isupper() or word[0] in PARTICLES for word in words)


def _is_name_alone(people: KnownPeople, word: re.Match[str], is_user: bool) -> bool:
    """Whether one word is a name by its place in a sentence. Before another capital, it names something else."""
    text, name = word.string, word[0]
    if text[word.end() : word.end() + 1].isdigit():
        return len(name) > 3 and is_telling(lower_case(name))  # a user name such as `marta84`
    if len(name) < 2 or _INSIDE_A_VALUE.match(text, word.end()):
        return False
    after = _NEXT_WORD.match(text, word.end())
    starts_longer_name = after and after[1][0].isupper() and not people.get(WORD, lower_case(after[1]))
    if _ADDRESSED.search(text, max(word.start() - 16, 0), word.start()):
        return is_telling(lower_case(name)) or (name.istitle() and not starts_longer_name)
    if not name[0].isupper() or not is_telling(lower_case(name)) or starts_longer_name:
        return False
    if text.strip(" \t\r,") == name:
        return is_user
    return " " in text and text[word.start() - 1 : word.start()] not in ("/", "_", ".", "=")


def _find_postcodes(people: KnownPeople, text: str) -> Iterator[Mention]:
    for match in _POSTCODE.finditer(text) if people.has_postcodes else ():
        if stand_in := people.get(POSTCODE, match[0]):
            yield Mention(*match.span(), stand_in)


def _letters(words: list[re.Match[str]]) -> str:
    return lower_case("".join([word[0] for word in words]))


def _in_case_of(old: str, new: str) -> str:
    return new.upper()[0] if old.isupper() else new
