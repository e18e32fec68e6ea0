"""A home's settings file, `bondgate.yaml`. Paths in it are relative to the home."""

from typing import Annotated, Final
from urllib.parse import urlsplit

from msgspec import Meta

from bondgate.home.addresses import is_loopback
from bondgate.home.store_url import SCHEMES
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Record, Slug, matching
from bondgate_contracts.identity.trust import Name, Origin
from bondgate_contracts.wire.sealing import SealedBus

BusUrl = Annotated[str, matching(r"(?:nats|tls)://(?:[A-Za-z0-9.-]+|\[[0-9a-f:]+\]):[0-9]{1,5}")]
WebhookUrl = Annotated[str, matching(r"(?:https://|http://(?:127\.0\.0\.1|localhost)[:/])\S+")]

# What a new home sets `history_days` to. A home without that setting prunes nothing.
HISTORY_DAYS: Final = 30


class Door(Record, frozen=True):
    """The A2A endpoint at which a receiver accepts bare envelopes from external issuers."""

    listen: str
    tls_cert: str | None = None
    tls_key: str | None = None
    behind_tls_proxy: bool = False
    hosts: list[str] = []


class Settings(Record, frozen=True):
    bus: BusUrl | Annotated[list[BusUrl], Meta(min_length=1)]
    tenant: Slug
    run_bus: bool = False
    listen: str | None = None
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    admin_login: str | None = None
    sealed_bus: SealedBus = "off"
    bus_storage_bytes: Annotated[int, Meta(ge=2**20)] | None = None
    store_url: str | None = None
    revocation_max_age: Annotated[float, Meta(ge=2, le=3600)] = 10
    retention_days: Annotated[float, Meta(ge=0, le=3650)] = 7
    history_days: Annotated[float, Meta(ge=0, le=3650)] | None = None
    session_idle_days: Annotated[float, Meta(gt=0, le=3650)] = 90
    pending_bonds_max: Annotated[int, Meta(ge=1)] = limits.PENDING_BONDS_MAX
    requests_per_second: Annotated[int, Meta(ge=1)] = limits.REQUESTS_PER_SECOND
    trust_threshold: Annotated[int, Meta(ge=1, le=limits.QUORUM_MAX)] = 1
    hmac_key_file: str = "keys/authorizer.hmac"
    webhook_url: WebhookUrl | None = None
    console_url: Origin | None = None
    doors: dict[Name, Door] = {}
    metrics: dict[Name, str] = {}

    def __post_init__(self) -> None:
        if self.store_url is not None and not self.store_url.startswith(SCHEMES):
            raise ValueError("`store_url` must start with postgresql://")
        addresses = [urlsplit(url) for url in self.urls]
        if not all(each.port for each in addresses) or len({each.scheme for each in addresses}) > 1:
            raise ValueError("the addresses under `bus` need a port each, and all the same scheme")
        hosts = [each.hostname for each in [*addresses, *([urlsplit(f"//{self.listen}")] if self.listen else [])]]
        if not self.uses_tls and not all(is_loopback(host or "") for host in hosts):
            raise ValueError("off loopback the bus needs TLS; see `bondgate deploy tls --help`")

    @property
    def urls(self) -> list[str]:
        return [self.bus] if isinstance(self.bus, str) else self.bus

    @property
    def uses_tls(self) -> bool:
        return self.urls[0].startswith("tls:")
