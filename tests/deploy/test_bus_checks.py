"""A certificate or a storage size with which the bus cannot work is refused, with the cause."""

import shutil
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate.home.keys import private_pem
from bondgate_contracts.wire import subjects
from bondgate_deploy.bus.disk_space import require_disk_space
from bondgate_deploy.bus.topology import admin_bus
from bondgate_deploy.config import certificates
from support.buses import addresses, provision, render, running_bus
from support.commands import cli
from support.programs import free_port
from support.samples import fails

SERVER, CLIENT = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH
CLUSTER = [f"--url=tls://n{n}.bus.example:4222" for n in (1, 2, 3)]


def own_certificate(folder, usages=(SERVER, CLIENT), host="*.bus.example", days=1):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=bus"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1)
    builder = builder.not_valid_before(now - timedelta(days=9)).not_valid_after(now + timedelta(days=days))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False) if host else builder
    builder = builder.add_extension(x509.ExtendedKeyUsage(usages), critical=False) if usages else builder
    (folder / "cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    (folder / "key.pem").write_bytes(private_pem(key))
    return "--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"


@pytest.mark.parametrize(
    ("flaw", "said"),
    [
        ({"usages": [SERVER]}, "is for servers only"),
        ({"usages": [CLIENT]}, "lacks the serverAuth key usage"),
        ({"host": "n1.bus.example"}, "does not name n2.bus.example, n3.bus.example"),
        ({"host": None}, "does not name n1.bus.example, n2"),
        ({"days": -1}, "expired on"),
    ],
)
def test_an_unfit_certificate_is_refused_and_changes_nothing(home, tmp_path, flaw, said):
    before = home.settings_file.read_bytes()
    ran = render(home, *CLUSTER, *own_certificate(tmp_path, **flaw))
    assert (ran.failure, said in ran.json["message"]) == ((2, "invalid_input"), True)
    assert (home.settings_file.read_bytes(), list(home.tls_folder.glob("*"))) == (before, [])


def test_a_certificate_for_servers_only_serves_one_node_but_no_later_cluster(home, tmp_path):
    render(home, CLUSTER[0], *own_certificate(tmp_path, [SERVER])).ok
    assert "is for servers only" in render(home, *CLUSTER).json["message"]
    for usages in ([], [SERVER, CLIENT]):
        assert len(render(home, *CLUSTER, *own_certificate(tmp_path, usages)).ok.json["files"]) == 3


def open_bus(home, *options, host="n1.bus.example"):
    return cli("deploy", "tls", f"tls://{host}:4222", "--home", home.path, "--json", *options)


def test_a_common_name_serves_one_node_but_no_cluster(home, tmp_path):
    own = own_certificate(tmp_path, host=None)
    assert "does not name n1.bus.example" in open_bus(home, *own).json["message"]
    open_bus(home, *own, host="bus").ok
    assert "does not name bus" in render(home, *(f"--url=tls://bus:{4222 + n}" for n in range(3))).json["message"]


def test_a_certificate_from_another_authority_is_refused(home, tmp_path):
    certificates.make_authority(tmp_path)
    ran = open_bus(home, *own_certificate(tmp_path), "--tls-ca", tmp_path / certificates.CA_CERT)
    assert (ran.failure, "would not be trusted" in ran.json["message"]) == ((2, "invalid_input"), True)
    assert not list(home.tls_folder.glob("*"))


@pytest.mark.parametrize("is_chain", [False, True])
def test_without_an_authority_any_issuer_will_do(home, tmp_path, is_chain):
    certificates.make_authority(tmp_path)
    certificates.make_server(tmp_path, ["n1.bus.example"])
    cert = tmp_path / certificates.SERVER_CERT
    cert.write_text(cert.read_text() + (tmp_path / certificates.CA_CERT).read_text() * is_chain)
    open_bus(home, "--tls-cert", cert, "--tls-key", tmp_path / certificates.SERVER_KEY).ok
    assert Home(home.path).settings.tls_ca is None


def test_a_key_in_the_authoritys_file_reaches_no_other_home(home, tmp_path):
    own, both, tenant = own_certificate(tmp_path), tmp_path / "both.pem", tmp_path / "tenant"
    both.write_bytes((tmp_path / "key.pem").read_bytes() + (tmp_path / "cert.pem").read_bytes())
    cli("init", "--home", tenant).ok
    render(home, CLUSTER[0], *own, "--tls-ca", both, "--tenant", tenant, "--out", tmp_path / "nats").ok
    cli("invite", "operator", "far", "--out", tmp_path / "invitation", "--home", home.path).ok
    for file in (tmp_path / "invitation", tenant / certificates.BUS_CA_FILE, tmp_path / "nats" / "own-tls_ca.pem"):
        assert ("BEGIN CERTIFICATE" in file.read_text(), "PRIVATE KEY" in file.read_text()) == (True, False)


@pytest.mark.parametrize("lost", [certificates.CA_KEY, certificates.CA_CERT])
def test_a_renewal_without_the_whole_authority_changes_nothing(home, lost):
    open_bus(home).ok
    (home.tls_folder / lost).unlink()
    before = {path: path.read_bytes() for path in home.tls_folder.iterdir()}
    for _ in range(2):
        assert ((ran := open_bus(home)).failure, f"{lost} is missing" in ran.json["message"]) == (
            (2, "invalid_home"),
            True,
        )
    assert {path: path.read_bytes() for path in home.tls_folder.iterdir()} == before


def test_a_renewal_refuses_the_key_of_another_authority(home, tmp_path):
    open_bus(home).ok
    certificates.make_authority(tmp_path)
    shutil.copy(tmp_path / certificates.CA_KEY, home.tls_folder)
    before = (home.tls_folder / certificates.SERVER_CERT).read_bytes()
    assert "is not the key of" in open_bus(home).json["message"]
    assert (home.tls_folder / certificates.SERVER_CERT).read_bytes() == before


@pytest.mark.parametrize(("days", "warns"), [(29, True), (31, False)])
def test_health_warns_before_the_certificate_expires(home, tmp_path, days, warns):
    own = own_certificate(tmp_path, host="localhost", days=days)
    cli("deploy", "tls", f"tls://localhost:{free_port()}", "--home", home.path, *own).ok
    warnings = cli("health", "--home", home.path, "--json").json["warnings"]
    assert any("certificate is valid until" in each for each in warnings) is warns


def test_a_renewal_keeps_the_address_to_bind(home):
    open_bus(home, "--listen", "127.0.0.1").ok
    open_bus(home).ok
    assert Home(home.path).settings.listen == "127.0.0.1"
    open_bus(home, host="localhost").ok
    assert Home(home.path).settings.listen is None


@pytest.mark.home
def test_up_needs_room_for_the_storage(home):
    def up(share):
        change_settings(home, bus_storage_bytes=int(shutil.disk_usage(home.path).free * share))
        try:
            return cli("up", "--detach", "--home", home.path, "--json")
        finally:
            cli("down", "--home", home.path).ok

    assert ((ran := up(2)).failure, "has room for" in ran.json["message"]) == ((2, "invalid_home"), True)
    up(0.8).ok


def test_a_bus_that_has_run_before_needs_only_a_disk_of_that_size(home, monkeypatch):
    change_settings(home, bus_storage_bytes=2**21)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20, total=2**22))
    with fails("invalid_home", "bus_storage_bytes is 2,097,152, but .* has room for 1,048,576 bytes"):
        require_disk_space(Home(home.path))
    (home.state_folder / "nats").mkdir()
    require_disk_space(Home(home.path))
    change_settings(home, bus_storage_bytes=2**23)
    with fails("invalid_home", "has room for 4,194,304 bytes"):
        require_disk_space(Home(home.path))


@pytest.mark.home
@pytest.mark.parametrize("nodes", [1, 3])
def test_provision_names_the_setting_that_a_server_has_no_room_for(home, nodes):
    change_settings(home, bus_storage_bytes=None)
    render(home, *addresses(nodes)).ok  # This leaves the server's own bound in force.
    change_settings(home, bus_storage_bytes=100 * shutil.disk_usage(home.path).total)
    with running_bus(render(home, *addresses(nodes)).ok.json["files"]):
        ran = provision(home)
    assert (ran.failure, "cannot reserve bus_storage_bytes" in ran.json["message"]) == ((2, "invalid_home"), True)


@pytest.mark.home
async def test_the_storage_can_be_lowered_but_not_below_what_a_stream_holds(home):
    def bus_with(size):
        change_settings(home, bus_storage_bytes=size)
        return running_bus(render(home).ok.json["files"])

    with bus_with(2**28):
        provision(home).ok
        async with aclosing(admin_bus(Home(home.path))) as admin:
            await admin.store(subjects.REVIEWED, bytes(200_000))
    with bus_with(2**20):
        assert "once without the setting" in provision(home).json["message"]
    with bus_with(None):
        provision(home).ok
    with bus_with(2**20):
        assert "REVIEWED holds 200," in provision(home).json["message"]
    with bus_with(10_000_000):
        provision(home).ok
        async with aclosing(admin_bus(Home(home.path))) as admin:
            stream = await (await admin.connection()).jetstream().stream_info("REVIEWED")
    assert (stream.config.max_bytes, stream.state.messages) == (1_000_000, 1)
