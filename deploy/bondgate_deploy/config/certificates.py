"""A private certificate authority, and a server certificate from it."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Final, cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from bondgate.home import Home
from bondgate.home.keys import private_pem
from bondgate.home.private_files import removed_on_failure, replace_file, write_private
from bondgate_contracts.base.errors import Reason, Refused

CA_CERT: Final = "ca.pem"
CA_KEY: Final = "ca-key.pem"
SERVER_CERT: Final = "server.pem"
SERVER_KEY: Final = "server-key.pem"
# Where a home keeps its copy of the CA certificate of a bus that another home set up.
BUS_CA_FILE: Final = "tls/bus-ca.pem"
CA_DAYS: Final = 3650
SERVER_DAYS: Final = 825


def ensure_authority(folder: Path) -> None:
    """Make the authority unless it is there. Half of one is not replaced, since other homes trust its certificate."""
    missing = [name for name in (CA_CERT, CA_KEY) if not (folder / name).exists()]
    if len(missing) == 1:
        advice = (
            f"put it back, or remove both {CA_CERT} and {CA_KEY} for a new authority, which no other home will trust"
        )
        raise Refused(Reason.INVALID_HOME, f"{folder / missing[0]} is missing; {advice}")
    if missing:
        make_authority(folder)


def make_authority(folder: Path) -> None:
    key, name = ec.generate_private_key(ec.SECP256R1()), _name("Bondgate private CA")
    usage = x509.KeyUsage(*[False] * 5, key_cert_sign=True, crl_sign=True, encipher_only=False, decipher_only=False)  # type: ignore[misc]
    builder = _certificate_builder(name, key, name, key, CA_DAYS)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    certificate = builder.add_extension(usage, critical=True).sign(key, hashes.SHA256())
    write_private(folder / CA_KEY, private_pem(key))
    with removed_on_failure(folder / CA_KEY):
        write_private(folder / CA_CERT, certificate.public_bytes(serialization.Encoding.PEM))


def make_server(folder: Path, hosts: Sequence[str]) -> None:
    """Issue the server certificate. Cluster nodes also present it to each other as a client certificate."""
    authority = x509.load_pem_x509_certificate((folder / CA_CERT).read_bytes())
    signer = cast(ec.EllipticCurvePrivateKey, serialization.load_pem_private_key((folder / CA_KEY).read_bytes(), None))
    if signer.public_key() != authority.public_key():
        raise Refused(Reason.INVALID_HOME, f"{folder / CA_KEY} is not the key of {CA_CERT}; put back the one that is")
    key = ec.generate_private_key(ec.SECP256R1())
    purposes = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
    builder = _certificate_builder(_name("Bondgate bus"), key, authority.subject, signer, SERVER_DAYS)
    builder = builder.add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), critical=False)
    certificate = builder.add_extension(purposes, critical=False).sign(signer, hashes.SHA256())
    replace_file(folder / SERVER_KEY, private_pem(key))
    replace_file(folder / SERVER_CERT, certificate.public_bytes(serialization.Encoding.PEM))


def ca_certificate_of(home: Home) -> str | None:
    """Return what other homes need to trust the bus. The user's file may also hold a private key, which stays here."""
    if not home.settings.tls_ca:
        return None
    try:
        found = x509.load_pem_x509_certificates((path := home.path / home.settings.tls_ca).read_bytes())
    except ValueError:
        raise Refused(Reason.INVALID_HOME, f"{path}, the file of `tls_ca`, holds no certificate in PEM form") from None
    return "".join(each.public_bytes(serialization.Encoding.PEM).decode() for each in found)


def _certificate_builder(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    issuer: x509.Name,
    issuer_key: ec.EllipticCurvePrivateKey,
    days: int,
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    start, end = now - timedelta(days=1), now + timedelta(days=days)
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(end)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), critical=False)
    )


def _name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
