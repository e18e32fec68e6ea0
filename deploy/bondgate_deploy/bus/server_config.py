"""Configure a home for a bus that other machines reach: the supervised one under TLS, or an external one."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Final
from urllib.parse import urlsplit

from bondgate.home import Home
from bondgate.home.edits import change_settings, locked_for_change
from bondgate.home.private_files import copy_file, replace_file, write_private
from bondgate.home.settings import Settings
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_deploy.bus.accounts import Tenant
from bondgate_deploy.bus.nodes import Cluster, Node, Tls
from bondgate_deploy.bus.tls_files import UserCertificates, install_certificates, tls_files
from bondgate_deploy.config import certificates

CLUSTER_SIZE: Final = 3
_ROUTE_PORT_OFFSET: Final = 2000


def supervised_node(home: Home) -> Node:
    """Return the node that `bondgate up` runs."""
    settings = home.settings
    listen = _listen_address(settings.listen, urlsplit(settings.urls[0]).netloc)
    return Node("bondgate", listen, home.state_folder / "nats", tls_files(home) if settings.uses_tls else None)


def expose_supervised_bus(home: Home, url: str, listen: str | None, certs: UserCertificates) -> None:
    if not url.startswith("tls://"):
        raise Refused(Reason.INVALID_INPUT, "give the address by which all reach the bus as tls://HOST:PORT")
    with locked_for_change(home):
        listen = _checked_listen(home, [url], listen)
        change_settings(home, bus=url, listen=listen, run_bus=True, **install_certificates(home, [url], certs))


def render(
    home: Home,
    out: Path,
    urls: Sequence[str],
    *,
    listen: str | None,
    routes: Sequence[str],
    store: Path | None,
    others: Sequence[Home],
    certs: UserCertificates,
) -> list[Path]:
    """Write a configuration file for each node, and point every tenant's home at that bus."""
    urls, out = list(urls) or home.settings.urls, out.absolute()
    if len(urls) not in (1, CLUSTER_SIZE) or len(routes) not in (0, len(urls)):
        raise Refused(Reason.INVALID_INPUT, f"give one --url, or {CLUSTER_SIZE}; and a --route for each, or for none")
    with locked_for_change(home):
        listen = _checked_listen(home, urls, listen)
        tenants = [Tenant.of(each) for each in (home, *others)]
        addresses = [*urls, *(f"tls://{each}" for each in routes)]
        tls = install_certificates(home, addresses, certs, len(urls) > 1) if urls[0].startswith("tls:") else {}
        change_settings(home, bus=urls, listen=listen, run_bus=False, **tls)
        nodes = _nodes(home, out, urls, listen, routes, store)
        for node in nodes:
            path = out / f"{node.name}.conf"
            replace_file(path, node.config(tenants, replaces=path.read_bytes() if path.exists() else None))
        for other in others:
            if authority := certificates.ca_certificate_of(home):
                replace_file(other.path / certificates.BUS_CA_FILE, authority.encode())
            change_settings(other, bus=urls, listen=None, run_bus=False, tls_ca=authority and certificates.BUS_CA_FILE)
    return [out / f"{node.name}.conf" for node in nodes]


def _checked_listen(home: Home, urls: list[str], listen: str | None) -> str | None:
    """Refuse addresses that are not valid, and return the one to bind. The earlier one stays while the URLs do."""
    listen = listen or (home.settings.listen if urls == home.settings.urls else None)
    validated({"bus": urls, "listen": listen, "tenant": home.settings.tenant}, Settings)
    return listen


def _nodes(
    home: Home, out: Path, urls: Sequence[str], listen: str | None, routes: Sequence[str], store: Path | None
) -> list[Node]:
    """Build one node per URL. If `listen` has no port, each node uses the port of its URL."""
    addresses, tls = [urlsplit(url) for url in urls], tls_files(home) if home.settings.uses_tls else None
    if tls:
        for source in (tls.cert, tls.key):
            copy_file(source, out / source.name)
        if tls.authority and (authority := certificates.ca_certificate_of(home)):
            replace_file(out / tls.authority.name, authority.encode())
        tls = Tls(out / tls.cert.name, out / tls.key.name, tls.authority and out / tls.authority.name)
    routes = routes or [
        f"{each.netloc.rpartition(':')[0]}:{(each.port or 0) + _ROUTE_PORT_OFFSET}" for each in addresses
    ]
    nodes = []
    for number, (address, route) in enumerate(zip(addresses, routes, strict=True), 1):
        name, own = f"nats-{number}", _listen_address(listen, address.netloc)
        route_listen = f"{own.rpartition(':')[0]}:{route.rpartition(':')[2]}" if listen or not tls else route
        cluster = (
            Cluster(route_listen, [each for each in routes if each != route], _route_password(home))
            if len(urls) > 1
            else None
        )
        nodes.append(Node(name, own, (store or out / "store") / name, tls, cluster))
    return nodes


def _listen_address(listen: str | None, address: str) -> str:
    if listen is None or urlsplit(f"//{listen}").port:
        return listen or address
    return f"{listen}:{address.rpartition(':')[2]}"


def _route_password(home: Home) -> str:
    if not (path := home.keys_folder / "routes.secret").exists():
        write_private(path, secrets.token_hex(24).encode())
    return path.read_text()
