"""The people whose names are known, as a table of the forms that a name takes. `people_search` finds them in a text.

A form is the lower-case letters of a name with nothing between them, so one look-up finds `Ann Lee`, `ann.lee` and
`ANNLEE` however many people are known. A sign before the letters says how far the form can be trusted. Each word has a
surrogate of its own, and a form's stand-in is made from those as the form is from the words. What a service makes of
the surrogates is therefore what the golden holds.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import permutations

from tapedeck.redact.known.surrogates import make_surrogate
from tapedeck.redact.text.person_names import (
    PARTICLES,
    TITLES,
    UNSPACED,
    initials,
    is_telling,
    lower_case,
    name_spellings,
    names_no_person,
)

WORD = "w:"
"""One word of a name: `ann`."""
SURE = "s:"
"""A joined name that can hardly be anything else: `annlee`, `abrandt`."""
DOUBTFUL = "d:"
"""A joined name that may be other words: `rosebrown`, or `spark` for Sam Park. It is sure once it names a user."""
IN_EMAIL = "e:"
"""Two words before the `@` of an e-mail address, or one of them. They are a name once a text writes them as one."""
POSTCODE = "p:"
"""A postcode of digits. The sign alone is a form too, which says that some postcode is known."""
_KEPT_LOGIN = "k:"
_PRESENT = "any"
"""The stand-in of a form that is only looked up, and never replaced."""

TRIM_FACTOR = 3
"""Trimming rebuilds a table, so it waits until the table is this many times the size that is kept."""

type RecallForm = Callable[[str], str | None]
"""Gives the stand-in of a form that the table may have forgotten, or None."""
type _Unit = tuple[str, ...]
"""Words of a name that belong together, such as `brandt` or `van der berg`."""

_NAME_IN_EMAIL = re.compile(r"([^\W\d_]{2,})[._-]([^\W\d_]{2,})\d*[@+]")
_MOST_WORDS = 8
"""Every pair of a name's words is learned, so the cost grows with the square of their number."""
_FORMS_OF_A_PERSON = 12
"""About how many forms one name gives. It turns a number of people into a size of the table."""
_SHORTEST_SURE = 6
"""A shorter joined name may be another word."""
_SHORTEST_SURE_UNSPACED = 3
"""The same for a script without spaces, whose names have few letters."""
_MOST_STRANGERS = 50_000
"""Bounds the memory that the words of a long recording take."""


class KnownPeople:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._forms: dict[str, str] = {}
        self._kept_logins: set[str] = set()
        self._learned: set[tuple[str, str]] = set()
        self._newly_learned: list[tuple[str, str]] = []
        self._recall: RecallForm | None = None
        self._strangers: set[str] = set()
        """Words that are known to be no form. Most words of the traffic come again and again."""
        self.additions = 0

    def __bool__(self) -> bool:
        return bool(self._forms) or self._recall is not None

    def recall_with(self, recall: RecallForm | None) -> None:
        self._recall = recall
        self._strangers = set()
        self.additions += 1

    def get(self, sign: str, letters: str) -> str | None:
        """The stand-in of a form, or None if no known person has it."""
        form = sign + letters
        stand_in = self._forms.get(form)
        if stand_in is None and self._recall:
            return self._recall(form)
        return stand_in

    def add(self, sign: str, letters: str, stand_in: str) -> None:
        form = sign + letters
        if form not in self._forms:
            self._forms[form] = stand_in
            self._newly_learned.append((form, stand_in))
            self._strangers.discard(letters)
            self.additions += 1

    def known_among(self, words: set[str]) -> set[str]:
        """Those of these lower-case words that are a form."""
        if len(self._strangers) > _MOST_STRANGERS:
            self._strangers.clear()
        known = set()
        for word in words - self._strangers:
            if any(self.get(sign, word) for sign in (WORD, SURE, DOUBTFUL, IN_EMAIL)):
                known.add(word)
            else:
                self._strangers.add(word)
        return known

    def learn_name(self, name: str, other_part: str = "") -> None:
        """Learn the forms of a name, or of one part of a name, and those that it takes together with another part."""
        if (name, other_part) in self._learned or names_no_person(f"{name} {other_part}"):
            return
        self._learned.add((name, other_part))
        for spelling in name_spellings(f"{other_part}\n{name}"):
            units: list[_Unit] = []
            for part in spelling.split("\n"):
                units += _units_of(part)
            for unit in units:
                self._learn_unit(unit)
            for first, second in permutations(units, 2):
                if set(first).isdisjoint(second):
                    self._learn_pair(first, second)

    def learn_email(self, address: str) -> None:
        """Learn the name that an address such as `ann.brandt@…` may be made from."""
        match = _NAME_IN_EMAIL.match(lower_case(address))
        if not match:
            return
        first, last = match.groups()
        if names_no_person(f"{first} {last}"):
            return
        if is_telling(first) or is_telling(last):
            for letters in (last, first + last, last + first):
                self.add(IN_EMAIL, letters, _PRESENT)

    def learn_postcode(self, postcode: str, stand_in: str) -> None:
        self.add(POSTCODE, postcode, stand_in)
        self.add(POSTCODE, "", _PRESENT)

    @property
    def has_postcodes(self) -> bool:
        return self.get(POSTCODE, "") is not None

    def keep_login(self, login: str) -> None:
        """Leave a user name as it is from now on, with any number after it."""
        form = _login_form(login)
        if form not in self._kept_logins:
            self._kept_logins.add(form)
            self._newly_learned.append((form, _PRESENT))

    def is_kept_login(self, text: str) -> bool:
        form = _login_form(text)
        if form in self._kept_logins:
            return True
        return self._recall is not None and bool(self._recall(form))

    def take_newly_learned(self) -> list[tuple[str, str]]:
        """The forms that were learned since the last call, with their signs and their stand-ins."""
        learned = self._newly_learned
        self._newly_learned = []
        return learned

    def trim(self, keep: int) -> None:
        """Forget all but about the latest `keep` people, once there are several times that many."""
        forms_kept = keep * _FORMS_OF_A_PERSON
        if len(self._forms) > TRIM_FACTOR * forms_kept:
            self._forms = dict(list(self._forms.items())[-forms_kept:])
            self._learned = set()
            self._newly_learned = []

    def _learn_unit(self, unit: _Unit) -> None:
        letters = "".join(unit)
        stand_in = self._stand_in(unit)
        if UNSPACED.fullmatch(letters):
            self.add(WORD, letters[0], stand_in[0])  # such a text is searched letter by letter
            self._add_joined(letters, stand_in, unit)
        elif len(unit) > 1:
            self._add_joined(letters, stand_in, unit)
        else:
            self.add(WORD, letters, stand_in)

    def _learn_pair(self, first: _Unit, second: _Unit) -> None:
        """Learn `annlee`, `alee` and `annl`, and `avdberg` for Ann van der Berg."""
        left = "".join(first)
        right = "".join(second)
        new_left = self._stand_in(first)
        new_right = self._stand_in(second)
        self._add_joined(left + right, new_left + new_right, first + second)
        if not UNSPACED.match(left):
            self._add_joined(left[0] + right, new_left[0] + new_right, second)
            self._add_joined(left + right[0], new_left + new_right[0], first)
        if second[0] in PARTICLES:
            new_words = [_surrogate(self._key, word) for word in second]
            letters = initials([left, *second[:-1]]) + second[-1]
            self._add_joined(letters, initials([new_left, *new_words[:-1]]) + new_words[-1], second)

    def _add_joined(self, letters: str, stand_in: str, whole_words: _Unit) -> None:
        if UNSPACED.fullmatch(letters):
            is_sure = len(letters) >= _SHORTEST_SURE_UNSPACED
        else:
            is_sure = len(letters) >= _SHORTEST_SURE and any(map(is_telling, whole_words))
        self.add(SURE if is_sure else DOUBTFUL, letters, stand_in)

    def _stand_in(self, unit: _Unit) -> str:
        return "".join([_surrogate(self._key, word) for word in unit])


def _login_form(login: str) -> str:
    return _KEPT_LOGIN + login.rstrip("0123456789._-")


def _units_of(name: str) -> Iterator[_Unit]:
    """Each word of a lower-case name, and each with the particles or the words that a hyphen ties to it."""
    tokens = name.split()[:_MOST_WORDS]
    particles: list[str] = []
    for number, token in enumerate(tokens, 1):
        if token in PARTICLES and number < len(tokens):
            particles.append(token)
            continue
        words = _name_words(token)
        for word in words:
            if len(word) > 1 or UNSPACED.match(word):
                yield (word,)
        tied = (*particles, *words)
        if len(tied) > 1:
            yield tied
        particles = []


def _name_words(token: str) -> list[str]:
    """The words of a token such as `ann-marie`, without titles and words that have digits."""
    words = []
    for word in re.findall(r"[^\W_]+", token)[:_MOST_WORDS]:
        if word.isalpha() and word not in TITLES:
            words.append(word)
    return words


@lru_cache(maxsize=8192)
def _surrogate(key: bytes, word: str) -> str:
    return make_surrogate(key, word, "personal")
