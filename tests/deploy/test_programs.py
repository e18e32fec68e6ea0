"""Finding nats-server and OPA."""

import hashlib
import os
import re
import shutil
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from bondgate_deploy.programs import installers, programs, releases
from bondgate_policies.system.operating_system import go_platform
from support.commands import cli
from support.samples import fails


@pytest.mark.home
def test_debians_package_is_unpacked_without_installing_it(tmp_path):
    if not shutil.which("apt-get"):
        with pytest.raises(installers.NotFetched, match="no apt-get"):
            installers.from_debian(None, "nats-server", tmp_path)
        return
    fetched = installers.from_debian(None, "nats-server", tmp_path)
    assert fetched.is_relative_to(tmp_path)
    assert programs.NATS_SERVER.version_of(fetched) >= (2, 9)


def test_when_no_source_has_it_one_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("BONDGATE_RELEASES_URL", "")
    monkeypatch.delenv("BONDGATE_OPA", raising=False)
    monkeypatch.setattr(installers, "SOURCES", installers.SOURCES[1:])
    with fails("unavailable", "install opa 1.0 or later on PATH, or set BONDGATE_OPA.*no apt-get"):
        programs.find(programs.OPA, print)


def test_install_opa_leaves_a_working_copy(tmp_path, opa_program):
    folder = tmp_path / "my tools"
    assert cli("install-opa", "--directory", folder).ok.out == f"{folder / 'opa'}\n"
    assert cli("install-opa", "--directory", folder, "--json").ok.json == {"path": str(folder / "opa")}
    assert programs.OPA.version_of(folder / "opa") == programs.OPA.version_of(opa_program)


def test_a_setting_that_names_no_program_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("BONDGATE_OPA", str(tmp_path / "opa"))
    with fails("unavailable", "BONDGATE_OPA names"):
        programs.find(programs.OPA, print)


class Redirecting(SimpleHTTPRequestHandler):
    """Like GitHub, it sends a release's address on to where the file is."""

    def do_GET(self):
        self.server.asked.append(self.path)
        if "/releases/download/" not in self.path:
            return super().do_GET()
        self.send_response(302)
        self.send_header("Location", "/" + self.path.rpartition("/")[2])
        return self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server, with the real programs under their releases' names and pinned as such. The cache is empty."""
    real = {each: programs.find(each, print) for each in (programs.NATS_SERVER, programs.OPA)}
    (served := tmp_path / "served").mkdir()
    for program, found in real.items():
        release = releases.RELEASES[program.name]
        file = served / release.files[go_platform()][0]
        if file.suffix == ".gz":
            with tarfile.open(file, "w:gz", compresslevel=1) as archive:
                archive.add(found.path.resolve(), f"{file.name.removesuffix('.tar.gz')}/{program.name}")
        else:
            file.symlink_to(found.path)
        files = {go_platform(): (file.name, hashlib.sha256(file.read_bytes()).hexdigest())}
        monkeypatch.setitem(releases.RELEASES, program.name, replace(release, version=found.version, files=files))
        monkeypatch.delenv(program.variable, raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Redirecting, directory=served)) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("BONDGATE_RELEASES_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("PATH", str(served))
        monkeypatch.setattr(programs, "user_cache_path", lambda _: tmp_path / "cache")
        monkeypatch.setattr(installers, "SOURCES", [])
        yield SimpleNamespace(served=served, asked=server.asked, cache=tmp_path / "cache/bin", real=real)
        server.shutdown()


def put_older_nats(mirror):
    mirror.cache.mkdir(parents=True)
    (older := mirror.cache / "nats-server").write_text("#!/bin/sh\necho nats-server: v2.9.10\n")
    older.chmod(0o755)


def test_each_pinned_release_has_a_file_and_a_digest_for_four_platforms():
    for release in releases.RELEASES.values():
        assert set(release.files) == {"linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"}
        for platform, (file, digest) in release.files.items():
            assert platform in file.replace("_", "-")
            assert re.fullmatch("[0-9a-f]{64}", digest)
    assert releases.RELEASES["nats-server"].version >= programs.CLUSTER_NATS


@pytest.mark.parametrize("program", [programs.NATS_SERVER, programs.OPA], ids=lambda each: each.name)
def test_the_makers_release_comes_first_and_is_fetched_once(mirror, program, monkeypatch):
    monkeypatch.setattr(installers, "SOURCES", [("a fallback", pytest.fail)])
    found = [programs.find(program, print) for _ in range(2)]
    assert found == [programs.Executable(mirror.cache / program.name, mirror.real[program].version)] * 2
    release = releases.RELEASES[program.name]
    assert mirror.asked[0].startswith(f"/{release.repository}/releases/download/v{programs.dotted(release.version)}/")
    assert len(mirror.asked) == 2


def test_a_download_with_another_digest_is_never_run(mirror, tmp_path):
    (file := next(mirror.served.glob("opa_*"))).unlink()
    file.write_text(f"#!/bin/sh\n: > {tmp_path}/ran\necho 1.99.0\n")
    with fails("unavailable", "does not have its pinned SHA-256"):
        programs.find(programs.OPA, print)
    assert not (tmp_path / "ran").exists()
    assert not (mirror.cache / "opa").exists()


def test_without_a_release_the_fallbacks_are_tried(mirror, monkeypatch):
    next(mirror.served.glob("opa_*")).unlink()
    real, said = mirror.real[programs.OPA], []
    monkeypatch.setattr(
        installers, "SOURCES", [("a fallback", lambda _, folder: folder / shutil.copy(real.path, folder))]
    )
    assert programs.find(programs.OPA, said.append).version == real.version
    assert "HTTP 404" in said[1]


def test_a_cached_program_that_is_older_than_the_pin_is_upgraded(mirror):
    put_older_nats(mirror)
    assert programs.find(programs.NATS_SERVER, print).version == mirror.real[programs.NATS_SERVER].version


@pytest.mark.parametrize("scheme", ["socks", "socks5"])
def test_a_proxy_that_cannot_be_used_keeps_the_older_program(mirror, monkeypatch, scheme):
    put_older_nats(mirror)
    monkeypatch.delenv("NO_PROXY")
    monkeypatch.setenv("ALL_PROXY", os.environ["BONDGATE_RELEASES_URL"].replace("http", scheme))
    assert programs.find(programs.NATS_SERVER, (said := []).append).version == (2, 9, 10)
    assert "SOCKS is not supported" in "".join(said)


def test_a_failed_upgrade_keeps_the_older_program_and_is_tried_again_after_a_day(mirror, tmp_path):
    put_older_nats(mirror)
    (archive := next(mirror.served.glob("*.gz"))).rename(tmp_path / "away")
    assert [programs.find(programs.NATS_SERVER, print).version for _ in range(2)] == [(2, 9, 10)] * 2
    assert len(mirror.asked) == 2
    (tmp_path / "away").rename(archive)
    os.utime(next(mirror.cache.glob("*.tried")), (0, 0))
    assert programs.find(programs.NATS_SERVER, print).version > (2, 9, 10)
