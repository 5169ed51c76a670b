"""Detect secrets by the name of their field. Names count as whole words: `api_key`, but not `keyword`."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from tapedeck.content.names_and_ids import looks_generated, split_words
from tapedeck.model.exchange import SecretKind
from tapedeck.redact.detect.by_shape import PersonalForm
from tapedeck.redact.detect.english_labels import PASSWORD_OR_CODE, in_english
from tapedeck.redact.text.ip_addresses import is_public_address
from tapedeck.redact.text.person_names import is_full_name, is_name, is_organisation


class SecretHint(NamedTuple):
    """What a name suggests of its value: the kind of secret, and a test that the value must pass."""

    kind: SecretKind
    fits: Callable[[str], object]
    """Whether a value under such a name can be what the name says."""
    numbers: bool = False
    """Whether a JSON number can be such a secret too."""
    form: PersonalForm = ""
    only_of_people: bool = False
    """Whether things have such a field too, as a server has an IP address. Theirs is no secret."""
    otherwise: "SecretHint | None" = None
    """What the name means if the value is no IP address."""


_LONGEST_NAME = 200
"""A longer label is not read as a name, which bounds the cost of matching and caching it."""
_MOST_LABELS = 4
"""Only this many labels at the end of an address are read: a name, the one around it, and qualifiers."""
_SHORTEST_DISTINCTIVE = 8
"""A shorter value may turn up by chance."""
_FEWEST_DIFFERENT_CHARACTERS = 3
"""A value with fewer is filler, such as `00000000`."""
_LONGEST_WORD = 13
"""A longer run of letters is not taken for a plain word."""
_MOST_LETTERS_PER_VOWEL = 5
"""Letters with fewer vowels than this allows do not read as a word."""
_SHORTEST_NUMERIC_TOKEN = 6
"""A shorter number under a name such as `token` is not taken for a credential."""
SHORTEST_TOKEN = 16
"""A value needs this length to count as a token when little but its looks says so."""
_SHORTEST_TEXT = 3
"""One or two characters are too few to be a password or a street."""
_NOT_A_VALUE = re.compile(
    r"true|false|null|none|nil|undefined|yes|no|on|off|deleted|string|required|optional|enabled|disabled"
    r"|asc|desc|include|omit|same-origin|[\[<(_*]*(?:redacted|filtered|hidden|masked)[\]>)_*]*|[*•]+"
    r"|\$\{[\w.:-]+\}|\{\{ ?[\w.]+ ?\}\}|<[a-z _-]+>",
    re.IGNORECASE,
)
_LINK = re.compile(r"https?://\S*|(?:/[a-z][a-z_-]*)+/?")
_FILE = re.compile(r"(?:[\w.-]+/)*[\w.-]+\.[a-z][a-z\d]{1,3}|(?:[a-z\d_-]+/)+[\w.-]+")
_PASSWORD_LIKE = re.compile(r"(?=\S*\d)(?=\S*[a-z])(?=\S*[A-Z!#$%&*?])\S{8,}")
_CAMEL_CASE = re.compile(r"[A-Z]?[a-z]{2,}(?:[A-Z][a-z]{2,})+")
_NAME = re.compile(r"[^\W\d_](?:[^\W_]|[ '’.,-])+")
_TWO_TO_FOUR_WORDS = re.compile(r"\S{2,}(?: \D[^\s\d]*){1,3}")
_POSTCODE_SHAPE = re.compile(
    r"\d{3,7}(?:[ -]\d{2,4})?|\d\d-\d{3}|(?i:\d{4} ?[a-z]{2}|[a-z]{1,2}-?\d[a-z\d]?(?: ?[a-z\d]{3,4})?)"
)


def is_placeholder(value: str) -> bool:
    """Whether this is what a program prints in place of a secret, such as `None` or `${TOKEN}`."""
    return _NOT_A_VALUE.fullmatch(value) is not None


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def count_digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def _is_a_value(value: str) -> bool:
    return not is_placeholder(value) and not _LINK.fullmatch(value)


def _can_be_credential(value: str) -> bool:
    return _is_a_value(value) and len(set(value)) > 1


def _can_be_passcode(value: str) -> bool:
    return len(value) >= _SHORTEST_TEXT and _is_a_value(value)


def _is_no_short_word(value: str) -> bool:
    if value.isalpha() and len(value) < _SHORTEST_DISTINCTIVE:
        return False
    if value.isdigit() and len(value) < _SHORTEST_NUMERIC_TOKEN:
        return False
    return _is_a_value(value)


def _looks_random(value: str) -> bool:
    if not _is_a_value(value):
        return False
    is_long_word = len(value) >= _SHORTEST_DISTINCTIVE and " " not in value
    if is_long_word and has_digit(value) and not value.isdigit():
        return True
    return looks_generated(value)


def _is_token_like(value: str) -> bool:
    """Whether a value is long, and either looks generated or is one run of letters that does not split into words."""
    if len(value) < SHORTEST_TOKEN or _LINK.fullmatch(value) or _FILE.fullmatch(value):
        return False
    is_one_run = value.isascii() and value.isalpha() and not _CAMEL_CASE.fullmatch(value)
    return is_one_run or looks_generated(value)


def _is_session(value: str) -> bool:
    if _is_token_like(value):
        return True
    return _looks_random(value) and value[0].isalpha()


def _is_name(value: str) -> bool:
    return _is_a_value(value) and _NAME.fullmatch(value) is not None


def _is_title_case_name(value: str) -> bool:
    return value.istitle() and bool(_TWO_TO_FOUR_WORDS.fullmatch(value)) and not is_organisation(value)


def _with_digits(at_least: int) -> Callable[[str], bool]:
    return lambda value: count_digits(value) >= at_least


CREDENTIAL = SecretHint("credential", _can_be_credential)
CREDENTIAL_IF_GENERATED = SecretHint("credential", _is_token_like)
FULL_NAME = SecretHint("personal", lambda value: _is_title_case_name(value) or is_full_name(value), form="name")
_SEVERAL_NAMES = SecretHint("personal", is_full_name, form="name")
NAME_UNLESS_OF_A_THING = _SEVERAL_NAMES._replace(only_of_people=True)
CAPITALIZED_NAME = SecretHint("personal", lambda value: is_full_name(value) and not value[1:].islower(), form="name")
"""A full name that has its capitals. It is for places that mostly hold a user name or a sentence."""
PASSCODE = SecretHint("credential", _can_be_passcode, numbers=True)
_CREDENTIAL_UNLESS_A_WORD = SecretHint("credential", _is_no_short_word)
_SESSION = SecretHint("credential", _is_session)
_PERSON = SecretHint("personal", _is_name, form="name")
_NAME_PART = SecretHint("personal", _is_name, form="name part")
_ONE_OR_MORE_NAMES = SecretHint("personal", lambda value: _is_title_case_name(value) or is_name(value), form="name")
_IP_ADDRESS = SecretHint("personal", is_public_address, form="ip", only_of_people=True)
_POSTCODE = SecretHint("personal", _POSTCODE_SHAPE.fullmatch, numbers=True, form="postcode", only_of_people=True)
_STREET = SecretHint("personal", lambda value: len(value) >= _SHORTEST_TEXT)
POSTAL_ADDRESS = SecretHint("personal", re.compile(r"\d\w? [^\W\d]{2}|[^\W\d]{3}\.? \d+\w?(?:,|$)").search)
_PIN = SecretHint("credential", _with_digits(at_least=3), numbers=True)
_PHONE_NUMBER = SecretHint("personal", _with_digits(at_least=7), numbers=True)
_ID_NUMBER = SecretHint("personal", _with_digits(at_least=5), numbers=True)
_BIRTH_DATE = SecretHint("personal", _with_digits(at_least=4))

_PASSWORD = r"\w*(?:password|passwd|passphrase|passcode)s?"
_KEY_USES = (
    "api|app|access|secret|private|signing|encryption|license|auth|client|session|master|admin|consumer|subscription"
    "|account|shared|functions"
)
PEOPLE = (
    "person|people|customer|contact|patient|recipient|sender|passenger|travell?er|guest|employee|student|applicant"
    "|buyer|beneficiary|payee|payer|holder|driver|spouse|billing|shipping"
)
_NAMED_BY_ROLE = (
    "customer|patient|recipient|receiver|addressee|passenger|buyer|beneficiary|payee|payer|holder|cardholder"
    "|sender|guest|applicant|contact(?: person)?|attn|attention|consignee|creditor|debtor"
    "|(?:ship|bill|deliver|sold) ?to|(?:signed|received) by"
)
"""Fields that may hold a name although they do not say so."""
USERS = (
    "user|member|owner|author|committer|assignee|creator|reporter|requester|reviewer|approver|manager|actor|employee"
    "|participant|attendee|watcher|follower|viewer|poster"
)
"""The roles of a service's users. Such a field mostly holds a user name or an id, but may hold a full name."""
_DONE_BY = (
    "(?:created|updated|modified|changed|edited|deleted|added|uploaded|posted|submitted|requested|reported|reviewed"
    "|approved|assigned|closed) by|assigned to"
)
_PEOPLE_OR_THINGS = rf"display|client|agent|from|to|ship|(?:billing|shipping|delivery) \w+|{USERS}|{_DONE_BY}"
"""Their `name` is a person's, unless the fields around it show a thing."""
_PEERS = "remote|client|peer|source|viewer|external"
_NUMBER = "(?: ?(?:numbers?|num|nbr|no|nr))"
_NAME_ENDINGS = [
    (re.compile(rf"(?:^| )(?:{pattern})$"), hint)
    for pattern, hint in (
        (r"(?:page|paging|pagination|next|prev|previous|continuation|sync|cursor|public|pub) (?:token|key)", None),
        (rf"{_PASSWORD}(?: (?:hash|digest|confirm\w*|again|repeat|new|old))?|pwd|pw", PASSCODE),
        (PASSWORD_OR_CODE, SecretHint("credential", _looks_random)),
        (r"pin|pin code|otp|totp|cvv|cvc", _PIN),
        (r"(?:recovery|backup|security|verification|mfa|otp) codes?", PASSCODE),
        (r"pass", PASSCODE._replace(numbers=False)),
        (r"\w*(?:tokens|secrets)", SecretHint("credential", _looks_random)),
        (r"^token|credentials?|authorization", _CREDENTIAL_UNLESS_A_WORD),
        (r"\w*(?:token|secret)(?: (?:value|hash|string|key|key base))?|id token hint|bearer|jwt|csrf|xsrf", CREDENTIAL),
        (rf"(?:{_KEY_USES}) ?keys?(?: id)?|private ?key (?:pem|data)|client key data", CREDENTIAL),
        (r"\w*sess(?:ion)? ?id|(?:secret|security) answer|client assertion|saml ?(?:response|art)", CREDENTIAL),
        (r"code verifier|mnemonic|(?:seed|recovery) phrase", CREDENTIAL),
        (r"session|sid", _SESSION),
        (r"auth|authentication|sig|signature|hmac|ticket|salt|assertion|secret id", CREDENTIAL_IF_GENERATED),
        (r"^refresh|^access|(?:auth|authorization|device|access|reset|activation) code", CREDENTIAL_IF_GENERATED),
        (rf"(?:(?:tele|cell|mobile)?phones?|mobile|tel|fax){_NUMBER}*|(?:cell|contact){_NUMBER}|msisdn",
         _PHONE_NUMBER),
        (rf"(?:ssn|social security|national insurance|passports?|driv(?:er|ers|er s|ing) ?licen[cs]es?){_NUMBER}?"
         r"|(?:passport|tax|taxpayer|national|government|driv(?:er|ers|ing) licen[cs]e) id|nino|iban|bban|pan"
         rf"|(?:cards?|cc|accounts?|acct|routing|licen[cs]es?|dl|tax|national|id|identity|insurance|nhs){_NUMBER}"
         r"|credit card|bank ?account|sort code",
         _ID_NUMBER),
        (r"date of birth|dob|birth ?(?:date|day)|born on", _BIRTH_DATE),
        (r"(?:first|last|middle|given|family|maiden|birth) ?names?|[flm]name|(?:sur|fore)names?"
         r"|names? (?:first|last|middle|given|family)", _NAME_PART),
        (r"(?:(?:user)?full|legal|real|holder|cardholder) ?names?|name on (?:card|account)", _PERSON),
        (r"(?:billing|shipping|driver|sender) ?name|name (?:full|formatted)", FULL_NAME),
        (rf"(?:{PEOPLE})s? ?name|(?:account|card) ?holder", _ONE_OR_MORE_NAMES),
        (rf"(?:{_NAMED_BY_ROLE})s?(?: ?name)?", _SEVERAL_NAMES),
        (rf"(?:{_PEOPLE_OR_THINGS})s? ?name", NAME_UNLESS_OF_A_THING),
        (rf"^(?:{USERS})|{_DONE_BY}", CAPITALIZED_NAME),
        (r"(?:client|remote|user|source|last|login|reg)?ip(?:s|v| v)?(?: ?addr(?:ess(?:es)?)?)?|forwarded(?: for)?|xff"
         rf"|(?:{_PEERS}) ?host|login from", _IP_ADDRESS),
        (rf"(?:{_PEERS}) ?addr(?:ess)?", _IP_ADDRESS._replace(otherwise=POSTAL_ADDRESS)),
        (r"(?:zip|post|postal) ?codes?|(?:shipto|billto)?zip|postal", _POSTCODE),
        (r"street(?: ?(?:address|name|line))?|address ?lines?", _STREET),
        (r"address", POSTAL_ADDRESS),
    )
]  # fmt: skip
_HAS_A_NAME = re.compile(rf"\b(?:{PEOPLE}|{_NAMED_BY_ROLE}|{_PEOPLE_OR_THINGS})s?$")
_PARTS = frozenset({"number", "no", "line", "lines", "first", "last", "middle", "given", "family", "full", "formatted"})
"""Names that mean something only after the enclosing one, as in `phones[].number` and `name.first`."""
_QUALIFIERS = frozenset({
    "eq", "ne", "neq", "not", "equal", "equals", "exact", "iexact", "old", "new", "current", "previous", "first",
    "second", "confirm", "confirmation", "plain", "plaintext", "raw", "hash", "value", "values", "string",
    "stringvalue", "s", "n", "b",
})  # fmt: skip
"""Words that say how a value is compared, typed or versioned. The name before them says what it is."""
_VAGUE_QUALIFIERS = frozenset({
    "in", "nin", "is", "any", "like", "ilike", "contains", "icontains", "cont", "start", "starts", "end", "ends",
    "with", "startswith", "istartswith", "endswith", "iendswith", "match", "matches", "regex", "query", "keyword",
    "text", "set", "gt", "gte", "lt", "lte", "from", "to", "before", "after", "home", "work", "primary", "e",
})  # fmt: skip
"""Qualifiers that also describe a credential without giving it, as in `apiKey.in` and `password.regex`."""
_PUBLIC_KEY_HEADER = re.compile(r"idempoten|websocket|cache|partition|surrogate|routing|request|public|object|copy")
_PREFERENCE = re.compile(r"theme|lang|locale|time ?zone|tz|consent|currency|country|region|colou?r|mode\b")
_STORES = frozenset({"secret", "secrets", "credential", "credentials", "passwords", "vault"})
_CONTENTS = frozenset({"data", "value", "content", "plaintext", "payload", "text", "key"})
_METADATA = re.compile(
    r"(?:^| )(?:name|ids?|uuid|type|kind|user|username|login|owner|url|uri|href|host|path|at|date|time|created|updated"
    r"|modified|expires|expiry|expiration|description|message|error|detail|title|version|status|state|visibility"
    r"|scopes?|arn|ref|namespace|region|provider|algorithm|actor|author|creator|by|metadata|tags|labels|etag)$"
)


def hint_for_name(label: str) -> SecretHint | None:
    return hint_for_labels((label,))


def names_a_secret(label: str) -> bool:
    """Whether a label is a word for some secret. A role such as `owner` is none, although a name may stand under it."""
    return hint_for_name(label) not in (None, CAPITALIZED_NAME)


def hint_for_labels(labels: tuple[str, ...]) -> SecretHint | None:
    """The hint that an address gives. `filter[last_name][eq]` and `name.first` count alike as one label or several."""
    if not labels or len(labels[-1]) > _LONGEST_NAME:
        return None
    return _match_labels(labels[-_MOST_LABELS:])


@lru_cache(maxsize=16384)
def _match_labels(labels: tuple[str, ...]) -> SecretHint | None:
    """The hint for an address, found by dropping qualifiers from its end until it ends in a secret's name."""
    outer = in_english(labels[-2][-_LONGEST_NAME:]) if len(labels) > 1 else ""
    words = list(split_words(in_english(labels[-1])))
    hint = _match_name(" ".join(words), outer)
    is_vague = False
    while words and not hint:
        dropped = words.pop()
        if dropped in _VAGUE_QUALIFIERS:
            is_vague = True
        elif dropped not in _QUALIFIERS:
            return None
        if words:
            hint = _match_name(" ".join(words), outer)
        else:
            hint = hint_for_labels(labels[:-1])
    if hint and is_vague and hint.kind == "credential":
        return CREDENTIAL_IF_GENERATED
    return hint


@lru_cache(maxsize=16384)
def depends_on_outer_name(label: str) -> bool:
    """Whether a name that gives no hint may give one together with the enclosing name."""
    words = split_words(in_english(label))
    if not words:
        return False
    return words[0] in _PARTS or words[0] == "name"


def _match_name(name: str, outer: str) -> SecretHint | None:
    outer = " ".join(split_words(outer))
    is_of_a_peer = name == "address" and re.fullmatch(_PEERS, outer)
    if name in _PARTS or is_of_a_peer or (name == "name" and _HAS_A_NAME.search(outer)):
        name = f"{outer} {name}"
    for ending, hint in _NAME_ENDINGS:
        if ending.search(name):
            return hint
    return None


def hint_for_header(name: str) -> SecretHint | None:
    """The hint for a header or query parameter. Under a credential's name, even a plain word is one."""
    hint = hint_for_name(name)
    if hint is _CREDENTIAL_UNLESS_A_WORD:
        return CREDENTIAL
    if hint:
        return hint
    if name.endswith("-key") and not _PUBLIC_KEY_HEADER.search(name):
        return CREDENTIAL_IF_GENERATED
    return None


def hint_for_cookie(name: str, value: str) -> SecretHint | None:
    """The hint for a cookie. It is a credential unless it is short, a plain word, a preference or personal data."""
    hint = hint_for_header(name)
    if hint in (CREDENTIAL_IF_GENERATED, _SESSION) and len(value) >= _SHORTEST_DISTINCTIVE:
        return CREDENTIAL
    if hint and hint.fits(value):
        return hint._replace(only_of_people=False)
    if _PREFERENCE.search(" ".join(split_words(name))):
        return CREDENTIAL_IF_GENERATED
    return CREDENTIAL if is_distinctive(value) else None


@lru_cache(maxsize=16384)
def is_secret_store(name: str) -> bool:
    """Whether a path segment or a field holds secrets that go by names of the user's choosing."""
    words = split_words(name)
    return bool(words) and words[-1] in _STORES


def hint_in_secret_store(labels: tuple[str, ...], *, holds_secrets: bool) -> SecretHint | None:
    """The hint for a field of a secret store. Unless its object `holds_secrets`, the value must look like one."""
    names = [" ".join(split_words(label)) for label in labels]
    own_name = names[-1] if names else ""
    if _METADATA.search(own_name) or "metadata" in names:
        return None
    if not own_name or own_name in _CONTENTS:
        return CREDENTIAL
    if holds_secrets or not _CONTENTS.isdisjoint(names):
        return SecretHint("credential", lambda value: " " not in value and is_distinctive(value))
    return SecretHint("credential", lambda value: _is_token_like(value) or _PASSWORD_LIKE.fullmatch(value))


def is_distinctive(value: str) -> bool:
    """Whether a value is unlikely to turn up by chance: 8 or more characters, and not a plain word."""
    if len(value) < _SHORTEST_DISTINCTIVE or len(set(value)) < _FEWEST_DIFFERENT_CHARACTERS:
        return False
    return not _is_plain_word(value)


def _is_plain_word(value: str) -> bool:
    if len(value) > _LONGEST_WORD or not value.isalpha():
        return False
    if not (value.islower() or value.istitle() or value.isupper()):
        return False
    vowels = sum(char in "aeiouy" for char in value.lower())
    return len(value) <= vowels * _MOST_LETTERS_PER_VOWEL
