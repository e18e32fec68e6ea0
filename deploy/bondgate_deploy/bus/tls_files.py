"""Put the bus's TLS files in a home: the user's own, or those of a private authority."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from bondgate.home import Home
from bondgate.home.private_files import copy_file
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_deploy.bus.nodes import Tls
from bondgate_deploy.config import certificates
from bondgate_deploy.config.certificate_checks import require_fit


@dataclass(frozen=True)
class UserCertificates:
    """Certificate files that the user supplies. Without `authority`, the system's CAs are trusted."""

    cert: Path | None = None
    key: Path | None = None
    authority: Path | None = None


def tls_files(home: Home) -> Tls:
    settings = home.settings
    if not (settings.tls_cert and settings.tls_key):
        raise Refused(Reason.INVALID_HOME, "a tls:// bus needs `tls_cert` and `tls_key`; see `bondgate deploy tls`")
    return Tls(
        home.path / settings.tls_cert,
        home.path / settings.tls_key,
        home.path / settings.tls_ca if settings.tls_ca else None,
    )


def install_certificates(
    home: Home, urls: Sequence[str], certs: UserCertificates, is_cluster: bool = False
) -> dict[str, str | None]:
    """Copy or issue the TLS files, and return the settings that name them. A private CA is made once and reused."""
    folder, own = home.tls_folder, {"tls_cert": certs.cert, "tls_key": certs.key, "tls_ca": certs.authority}
    hosts = sorted({str(urlsplit(url).hostname) for url in urls})
    if any(own.values()):
        if not (certs.cert and certs.key):
            raise Refused(Reason.INVALID_INPUT, "--tls-cert and --tls-key go together")
        require_fit(certs.cert, certs.key, certs.authority, hosts, is_cluster=is_cluster)
        for name, source in own.items():
            if source:
                copy_file(source, folder / f"own-{name}.pem")
        return {name: f"tls/own-{name}.pem" if source else None for name, source in own.items()}
    if home.settings.tls_cert not in (None, f"tls/{certificates.SERVER_CERT}"):
        earlier = tls_files(home)
        require_fit(earlier.cert, earlier.key, earlier.authority, hosts, is_cluster=is_cluster)
        return {}
    folder.mkdir(mode=0o700, exist_ok=True)
    certificates.ensure_authority(folder)
    certificates.make_server(folder, hosts)
    made = {"tls_cert": certificates.SERVER_CERT, "tls_key": certificates.SERVER_KEY, "tls_ca": certificates.CA_CERT}
    return {name: f"tls/{file}" for name, file in made.items()}
