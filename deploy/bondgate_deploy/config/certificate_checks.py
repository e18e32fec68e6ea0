"""Check the bus's certificates in good time. With an unfit one, its clients and nodes would only fail to connect."""

import ssl
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Final

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from bondgate_contracts.base.errors import Reason, Refused

_ADVICE: Final = "give another with --tls-cert and --tls-key"
_WARNING_PERIOD: Final = timedelta(days=30)
_WRONG_NAME: Final = (62, 64)  # OpenSSL's codes for a mismatch of host name and of IP address.


def require_fit(path: Path, key: Path, authority: Path | None, hosts: Sequence[str], *, is_cluster: bool) -> None:
    """Without an authority the issuer is not checked, since the clients' systems may trust others than this one."""
    try:
        server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.load_cert_chain(path, key, lambda: "")
        client = ssl.create_default_context(cafile=authority or path)
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Refused(Reason.INVALID_INPUT, f"the certificate, key or authority cannot be used: {error}") from None
    if not authority:
        client.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    client.hostname_checks_common_name = not is_cluster  # nats-server reads only the alternative names.
    if problem := _problem_in(certificate, is_cluster, datetime.now(UTC)) or _handshake_problem(client, server, hosts):
        raise Refused(Reason.INVALID_INPUT, f"the certificate {path} {problem}; {_ADVICE}")


def expiry_warning(path: Path, now: datetime) -> str | None:
    with suppress(OSError, ValueError):  # The bus reports a file that it cannot use.
        if (end := x509.load_pem_x509_certificate(path.read_bytes()).not_valid_after_utc) - now < _WARNING_PERIOD:
            return f"the bus's certificate is valid until {end:%Y-%m-%d}; renew it with `deploy tls` or `deploy render`"
    return None


def _problem_in(certificate: x509.Certificate, is_cluster: bool, now: datetime) -> str | None:
    if certificate.not_valid_after_utc < now:
        return f"expired on {certificate.not_valid_after_utc:%Y-%m-%d}"
    if not _may_be_used_for(certificate, ExtendedKeyUsageOID.SERVER_AUTH):
        return "is not for servers: it lacks the serverAuth key usage"
    if is_cluster and not _may_be_used_for(certificate, ExtendedKeyUsageOID.CLIENT_AUTH):
        return "is for servers only, but a cluster's nodes are each other's clients and need the clientAuth key usage"
    return None


def _may_be_used_for(certificate: x509.Certificate, usage: x509.ObjectIdentifier) -> bool:
    """A certificate without the extension may be used for anything."""
    listed = [each.value for each in certificate.extensions if isinstance(each.value, x509.ExtendedKeyUsage)]
    return all(usage in each or ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE in each for each in listed)


def _handshake_problem(client: ssl.SSLContext, server: ssl.SSLContext, hosts: Sequence[str]) -> str | None:
    missing = []
    for host in hosts:
        try:
            _shake_hands(client, server, host)
        except (ssl.SSLError, ValueError) as error:
            if getattr(error, "verify_code", None) not in _WRONG_NAME:
                return f"would not be trusted by the bus's clients: {getattr(error, 'verify_message', error)}"
            missing.append(host)
    return f"does not name {', '.join(missing)}" if missing else None


def _shake_hands(client: ssl.SSLContext, server: ssl.SSLContext, host: str) -> None:
    """Run a TLS handshake in memory, until the client has checked the certificate."""
    to_client, to_server = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(to_client, to_server, server_hostname=host), server.wrap_bio(to_server, to_client, True)
    for end in ends * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
