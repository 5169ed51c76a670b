"""Find the copies of secrets that a search for their spellings misses: names put together anew, and values in pieces.

This runs once both sides of an exchange have been learned, and again at the seal, so a copy may come before its source.
"""

from collections.abc import Container, Iterator
from functools import lru_cache
from itertools import pairwise

from tapedeck.content.address import Layer, ValuePath, format_address
from tapedeck.content.names_and_ids import in_url_path, singular, split_words
from tapedeck.content.value_tree import Blob
from tapedeck.model.exchange import Exchange, Request, Sanitized, SecretKind, Surrogate
from tapedeck.redact.detect.by_name import PASSCODE, hint_for_name
from tapedeck.redact.detect.by_shape import TextDetection
from tapedeck.redact.detect.run import Detection
from tapedeck.redact.detect.split_texts import SplitText, find_split_texts
from tapedeck.redact.detect.user_rules import RedactRuleMatcher
from tapedeck.redact.known.people_search import confirm_names, find_people, may_mention_people
from tapedeck.redact.known.vault import KnownSecret, Vault
from tapedeck.redact.replace.cut_copies import find_cut_copies
from tapedeck.redact.replace.learn_secrets import learn_detections, learn_in_text, learn_value
from tapedeck.redact.replace.replace_values import HitsByLeaf, disjoint_hits, replaces_whole, side_of
from tapedeck.redact.replace.stored_values import StoredValues
from tapedeck.redact.text.leaf_index import LeafIndex
from tapedeck.redact.text.spelling_search import Hit

_USER_WORDS = frozenset({
    "user", "username", "login", "handle", "nick", "nickname", "uid", "userid", "account", "author", "owner", "creator",
    "assignee", "reporter", "reviewer", "member", "actor", "by", "sub", "alias", "profile", "people", "u", "sender",
    "recipient", "customer", "screen", "contact",
})  # fmt: skip
_EMPHASIS = frozenset({"b", "strong", "em", "i", "span"})
_SHORTEST_IN_CODE = 10
"""A program or binary data holds a shorter name by chance, as `e.target` is Eva Target's."""


class CopyFinder:
    def __init__(self, vault: Vault, rules: RedactRuleMatcher, stored: StoredValues) -> None:
        self._vault = vault
        self._rules = rules
        self._stored = stored

    def add_copies(self, index: LeafIndex, exchange: Exchange, changes: HitsByLeaf, marks: list[Surrogate]) -> None:
        """Add the copies in a message to `changes`. A secret that is in pieces also gets a mark of its own."""
        if self._vault.has_named and isinstance(index.view.message, Request):
            self._keep_named_logins(index, changes)
        self._add_pieces(index, exchange, changes, marks)
        copies = [*self._find_people(index, changes), *self._find_in_base64(index)]
        copies += find_cut_copies(self._vault, index, exchange.request)
        if not copies:
            return
        surrogates: set[str] = set()
        if isinstance(exchange, Sanitized):
            surrogates = {mark.text for mark in exchange.surrogates}
        new = []
        for copy in copies:
            value = copy.text(index)
            if value not in surrogates and not self._stored.holds_copy(value, index.leaves[copy.leaf].label):
                new.append(copy)
        kept = self._rules.drop_spared(iter(new), index, exchange.request)
        for leaf, hits in learn_detections(self._vault, index, kept).items():
            changes[leaf] += hits

    def confirm_names(self, index: LeafIndex, skipped: Container[int] = ()) -> list[int]:
        """Learn the forms that a message shows to be names, and return the leaves that may mention someone."""
        people = self._vault.people
        if not people:
            return []
        leaves = []
        for number, leaf in enumerate(index.leaves):
            if number not in skipped and not leaf.holds_document:
                leaves.append(number)
        texts = {index.texts[number] for number in leaves}
        if not may_mention_people(people, "\n".join(texts)):
            return []
        mentioning = {text for text in texts if may_mention_people(people, text)}
        additions_before = people.additions
        for number in leaves:
            if index.texts[number] in mentioning:
                confirm_names(people, index.texts[number], is_user=_names_a_user(index, number))
        if people.additions > additions_before:
            return leaves  # any of them may hold a form that was learned just now
        return [number for number in leaves if index.texts[number] in mentioning]

    def _keep_named_logins(self, index: LeafIndex, changes: HitsByLeaf) -> None:
        """Keep a login that is sent with a named password. It is the user's own account, and a replay needs it."""
        for number, hits in changes.items():
            leaf = index.leaves[number]
            has_named_secret = any(hit.tag.name for hit in hits)
            if not has_named_secret or hint_for_name(leaf.label) is not PASSCODE:
                continue
            siblings = index.node(leaf.path[:-1])
            if not isinstance(siblings, dict):
                continue
            for label, value in siblings.items():
                if isinstance(value, str) and _is_user_label((label,)):
                    self._vault.people.keep_login(value)

    def _add_pieces(self, index: LeafIndex, exchange: Exchange, changes: HitsByLeaf, marks: list[Surrogate]) -> None:
        side = side_of(index.view.message)
        for split in find_split_texts(index, exchange.request):
            first_piece = Detection(split.leaves[0], 0, len(split.first.value), "credential")
            if not self._rules.drop_spared(iter([first_piece]), index, exchange.request):
                continue  # a `[[keep]]` rule names this field
            detections = [] if isinstance(exchange, Sanitized) else split.detect()
            hits = disjoint_hits(self._find_in_split_text(split, detections))
            if not hits:
                continue
            for leaf, piece in split.cut(hits):
                changes[leaf].insert(0, piece)  # it wins over what the piece seems to be on its own
            for hit in hits:
                address = format_address(index.leaves[split.leaf_at(hit.start)].path)
                marks.append(Surrogate(hit.tag.surrogate, hit.tag.kind, side, address, hit.tag.name))

    def _find_in_split_text(self, split: SplitText, detections: list[TextDetection]) -> list[Hit[KnownSecret]]:
        text = split.text
        vault = self._vault

        def is_secret(start: int, end: int, kind: SecretKind) -> bool:
            value = text[start:end]
            return not self._rules.spares(value, kind) and not self._stored.holds(value, split.first.label)

        secrets = [detection for detection in detections if is_secret(detection.start, detection.end, detection.kind)]
        hits = learn_in_text(vault, text, secrets)
        if split.is_cut_anywhere():
            for start, end, new in find_people(vault.people, text):
                if not is_secret(start, end, "personal"):
                    continue
                if person := learn_value(vault, text, start, end, "personal", stand_in=new):
                    hits.append(person)
        for hit in vault.hits(text):
            if is_secret(hit.start, hit.end, hit.tag.kind):
                hits.append(hit)
        return hits

    def _find_people(self, index: LeafIndex, changes: HitsByLeaf) -> Iterator[Detection]:
        if not self._vault.people:
            return
        replaced_whole: set[int] = set()
        for number, hits in changes.items():
            if replaces_whole(index.texts[number], hits):
                replaced_whole.update((number, *index.below(number)))
        for number in self.confirm_names(index, replaced_whole):
            yield from self._find_people_in_leaf(index, number, changes)

    def _find_people_in_leaf(self, index: LeafIndex, number: int, changes: HitsByLeaf) -> Iterator[Detection]:
        people = self._vault.people
        text = index.texts[number]
        is_code = index.is_program(number) or isinstance(index.leaves[number].value, Blob)
        replaced_positions: set[int] = set()
        for hit in changes.get(number, ()):
            replaced_positions.update(range(hit.start, hit.end))
        for start, end, new in find_people(people, text, is_user=_may_be_one_name(index, number)):
            is_part_of_another = start in replaced_positions and end - 1 in replaced_positions
            is_chance = is_code and end - start < _SHORTEST_IN_CODE
            if is_part_of_another or is_chance or people.is_kept_login(text[start:end]):
                continue
            yield Detection(number, start, end, "personal", stand_in=new)

    def _find_in_base64(self, index: LeafIndex) -> Iterator[Detection]:
        """Find the secrets that are too plain to be replaced wherever they stand. In base64 they are no accident."""
        for hit in self._vault.plain_hits(index.text):
            place = index.locate(hit.start, hit.end)
            if not place:
                continue
            number, start, end = place
            leaf = index.leaves[number]
            if leaf.holds_document:
                continue
            is_decoded = _is_decoded(leaf.path) and "basic" not in leaf.labels
            is_encoded = hit.new != hit.tag.surrogate
            if is_decoded or is_encoded:
                yield Detection(number, start, end, hit.tag.kind, stand_in=hit.new)


def _is_decoded(path: ValuePath) -> bool:
    """Whether a leaf was base64. Of a text with runs of base64, every second piece was."""
    if Layer("base64") in path:
        return True
    for step, piece in pairwise(path):
        is_second_piece = isinstance(piece, int) and piece % 2 == 1
        if is_second_piece and step == Layer("base64s"):
            return True
    return False


def _may_be_one_name(index: LeafIndex, number: int) -> bool:
    """Whether a leaf that is one word of a name is taken for it. Under another label it may be a town or a brand."""
    path = index.leaves[number].path
    is_line = path[0] == "line" or Layer("lines") in path
    is_whole_base64 = path[-1] == Layer("base64")
    return _is_emphasized(path) or is_line or is_whole_base64 or _names_a_user(index, number)


def _is_emphasized(path: ValuePath) -> bool:
    """Whether a leaf is the text of an element such as `<b>`."""
    match path:
        case (*_, element, _, "text()", _):
            return element in _EMPHASIS
    return False


def _names_a_user(index: LeafIndex, number: int) -> bool:
    """Whether a leaf's label says that it is a user. In a URL's path, the segment before it is the label."""
    leaf = index.leaves[number]
    position = leaf.path[-1]
    if in_url_path(leaf.path) and isinstance(position, int):
        if position == 0:
            return False
        segments = index.node(leaf.path[:-1])
        return _is_user_label((segments[position - 1],))
    return _is_user_label(leaf.labels[-2:])


@lru_cache(maxsize=4096)
def _is_user_label(labels: tuple[str, ...]) -> bool:
    """Whether a field holds a user, as `login`, `created_by`, `owner_id` and `user.name` do."""
    words: list[str] = []
    for label in labels:
        words += split_words(label)
    if words and words[-1] in ("name", "id"):
        words.pop()
    return bool(words) and singular(words[-1]) in _USER_WORDS
