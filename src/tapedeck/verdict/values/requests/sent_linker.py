"""Link a request to the mail or other call that brought one of its values."""

from collections.abc import Container, Iterator, Sequence
from itertools import accumulate

from tapedeck.content.address import format_address
from tapedeck.verdict.values.requests.sent_links import SentValue
from tapedeck.verdict.values.requests.tape_step import TapeLink, TapeStep


class SentLinker:
    """Finds the links to what the service sent to others, for the values that no response gave."""

    def __init__(self) -> None:
        self._values: dict[str, tuple[int, SentValue]] = {}
        """By its text, each value with the seq of the last step that sent it."""
        self._segments: dict[str, TapeLink] = {}
        """By the start of a path that came in a URL, the link of its last segment. Later paths below it need it too."""

    def remember(
        self, step: TapeStep, sent: Sequence[SentValue], links: Sequence[TapeLink], clients_own: Container[int]
    ) -> None:
        from_client = {text for _, text in step.credentials_sent()} | {link.text for link in links}
        for value in reversed(sent):  # the first place of a value is the one that stays
            if value.text not in from_client and hash(("", value.text)) not in clients_own:
                self._values[value.text] = step.seq, value

    def links_of(self, step: TapeStep, known: Sequence[TapeLink]) -> list[TapeLink]:
        if not self._values:
            return []
        taken: dict[str, list[str]] = {}
        for link in known:
            taken.setdefault(link.at, []).append(link.text)
        links = []
        for link in self._possible_links(step):
            if not any(link.text in linked for linked in taken.get(link.at, ())):
                taken.setdefault(link.at, []).append(link.text)
                links.append(link)
        return links

    def _possible_links(self, step: TapeStep) -> Iterator[TapeLink]:
        """Only a credential is sure to come from the effect. Whether another value does, calibration will show."""
        uses = [(format_address(use.leaf.path), use.text) for use in step.uses if use.text in self._values]
        for at, text in (*uses, *step.credentials_sent()):
            if text in self._values:
                seq, value = self._values[text]
                yield TapeLink(at, text, seq, value.address, tentative=not value.is_credential)
                for other in value.beside:
                    yield from self._links_beside(step, seq, other)
        if self._segments:
            for start in _starts_of(step.path):
                if start in self._segments:
                    yield self._segments[start]

    def _links_beside(self, step: TapeStep, seq: int, value: SentValue) -> Iterator[TapeLink]:
        for leaf in step.request.leaves:
            if leaf.path[0] == "header" or str(leaf.value) != value.text:
                continue
            link = TapeLink(format_address(leaf.path), value.text, seq, value.address, tentative=True)
            yield link
            match leaf.path:
                case ("path", int(position)):
                    self._segments[_starts_of(step.path)[position]] = link


def _starts_of(path: str) -> list[str]:
    """`/a`, `/a/b` and `/a/b/c` for the last of these."""
    return list(accumulate(f"/{segment}" for segment in path.split("/")[1:]))
