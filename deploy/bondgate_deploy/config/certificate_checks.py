"""Check a user's certificate for the bus. Once the bus runs, the nodes of a cluster would only fail to meet."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Final

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from bondgate_contracts.base.errors import Reason, Refused

_ADVICE: Final = "give another with --tls-cert and --tls-key"


def require_fit(path: Path, hosts: Sequence[str], *, is_cluster: bool) -> None:
    try:
        problem = _problem_in(x509.load_pem_x509_certificate(path.read_bytes()), hosts, is_cluster, datetime.now(UTC))
    except (OSError, ValueError) as error:
        problem = f"cannot be read: {error}"
    if problem:
        raise Refused(Reason.INVALID_INPUT, f"the certificate {path} {problem}; {_ADVICE}")


def _problem_in(certificate: x509.Certificate, hosts: Sequence[str], is_cluster: bool, now: datetime) -> str | None:
    if certificate.not_valid_after_utc < now:
        return f"expired on {certificate.not_valid_after_utc:%Y-%m-%d}"
    if not _may_be_used_for(certificate, ExtendedKeyUsageOID.SERVER_AUTH):
        return "is not for servers: it lacks the serverAuth key usage"
    if is_cluster and not _may_be_used_for(certificate, ExtendedKeyUsageOID.CLIENT_AUTH):
        return "is for servers only, but a cluster's nodes are each other's clients and need the clientAuth key usage"
    names = _names_in(certificate)
    if missing := [host for host in hosts if names and not names & _names_matching(host)]:
        return f"does not name {', '.join(missing)}"
    return None


def _may_be_used_for(certificate: x509.Certificate, usage: x509.ObjectIdentifier) -> bool:
    """A certificate without the extension may be used for anything."""
    listed = [each.value for each in certificate.extensions if isinstance(each.value, x509.ExtendedKeyUsage)]
    return all(usage in each or ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE in each for each in listed)


def _names_in(certificate: x509.Certificate) -> set[str]:
    listed = [each.value for each in certificate.extensions if isinstance(each.value, x509.SubjectAlternativeName)]
    return {str(name.value).lower() for each in listed for name in each}


def _names_matching(host: str) -> set[str]:
    try:
        return {str(ipaddress.ip_address(host))}
    except ValueError:
        name = host.rstrip(".").encode("idna").decode()
        return {name, f"*.{name.partition('.')[2]}"}
