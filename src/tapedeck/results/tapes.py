"""The results of recording, importing, sealing, salvaging and exporting a tape."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from tapedeck.model.exchange import NOT_CAPTURED, Sanitized

_HOSTS_LISTED = 30  # a browser's capture can name more hosts than fit on a screen


class SealSummary(Struct, kw_only=True):
    """Counts of what was written to the tapes. Exchanges that were already there count only in `earlier`."""

    tapes: list[Path] = []
    exchanges: int = 0
    earlier: int = 0
    calls: dict[str, int] = {}
    """How many calls each dependency got. They are not among the `exchanges`."""
    replaced: int = 0
    """How many values were replaced with surrogates."""
    withheld: int = 0
    """Exchanges that were replaced with a marker because the sanitizer failed on them."""
    flaws: dict[str, int] = {}
    """How many bodies of the other exchanges have each flaw."""
    torn_bytes: int = 0
    """Bytes lost at the ends of the spools, where a write was cut short."""

    def count(self, exchange: Sanitized) -> Sanitized:
        if exchange.dependency:
            self.calls[exchange.dependency] = self.calls.get(exchange.dependency, 0) + 1
        else:
            self.exchanges += 1
        self.replaced += len(exchange.surrogates)
        if not exchange.response.status and exchange.response != NOT_CAPTURED:
            self.withheld += 1
            return exchange
        for flaw in (exchange.request.flaw, exchange.response.flaw):
            if flaw:
                self.flaws[flaw] = self.flaws.get(flaw, 0) + 1
        return exchange


class ProxyEndpoint(Struct, frozen=True):
    url: str
    authority: Path | None
    """The certificate that clients must trust, if the recorder signs its own."""
    target: str
    """The service behind a reverse proxy. A forward proxy has none."""


class RecordResult(Struct, frozen=True):
    sealed: SealSummary
    skipped: dict[str, int]
    """How much was not recorded, by reason."""
    client_status: int = 0
    """The client command's exit code, or 0 if the recording was stopped first."""


class HarExportResult(Struct, frozen=True):
    exported: int
    withheld: int
    """Markers of exchanges that could not be sanitized. They have nothing to export."""


class SalvageResult(Struct, frozen=True):
    kept: int
    lost: int | None
    """None if the end of the tape, which holds the count, was lost too."""
    header_lost: bool


class HostCount(Struct):
    exchanges: int = 0
    assets: int = 0
    """How many of the exchanges are static assets."""


class SkipCount(Struct):
    """The entries that were skipped for one reason."""

    first: str
    """The file and entry number of the first one."""
    count: int = 0


class ImportResult(Struct, frozen=True, kw_only=True):
    sealed: SealSummary
    hosts: dict[str, HostCount]
    other_hosts: dict[str, HostCount]
    """The hosts that were left out."""
    skipped: dict[str, SkipCount]
    """By reason."""


def format_host_counts(hosts: Mapping[str, HostCount]) -> list[str]:
    """Return one aligned line for each of the first hosts, and a count of the rest."""
    listed = list(hosts.items())[:_HOSTS_LISTED]
    width = max((len(host) for host, _ in listed), default=0)
    lines = []
    for host, count in listed:
        line = f"  {host:<{width}} {count.exchanges:>7,}"
        if count.assets:
            line += f"  ({count.assets:,} static)"
        lines.append(line)
    if len(hosts) > _HOSTS_LISTED:
        lines.append(f"  and {len(hosts) - _HOSTS_LISTED:,} more")
    return lines
