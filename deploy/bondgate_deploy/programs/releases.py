"""Download nats-server and OPA from their makers' releases, pinned by version and SHA-256."""

import hashlib
import os
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from bondgate_deploy.programs.installers import NotFetched
from bondgate_policies.system.operating_system import go_platform

URL_VARIABLE: Final = "BONDGATE_RELEASES_URL"
_GITHUB: Final = "https://github.com"
_BYTES_MAX: Final = 300 * 2**20
_SILENCE_SECONDS_MAX: Final = 15


@dataclass(frozen=True)
class Release:
    repository: str
    version: tuple[int, ...]
    files: dict[str, tuple[str, str]]
    """By platform: the file's name, and its SHA-256."""


def _nats_archives(version: str, digests: dict[str, str]) -> dict[str, tuple[str, str]]:
    return {each: (f"nats-server-v{version}-{each}.tar.gz", digest) for each, digest in digests.items()}


RELEASES: Final = {
    "nats-server": Release(
        "nats-io/nats-server",
        (2, 15, 2),
        _nats_archives(
            "2.15.2",
            {
                "linux-amd64": "67cb8e10bc6f0c4b47f75a728529a20953dbae2a4f9a4a52ae8517d65ae303ff",
                "linux-arm64": "bc2c788dcbf2849af749564e06a0d48c19bced851f2d68a2e21c54d078949b28",
                "darwin-amd64": "9c45b23c19498692e81cd39c75e8382f0e6ff59c0d5b9470e32fe6640afa4446",
                "darwin-arm64": "cbd2219d01502c38733485ac684269da585ee479fa3b1377264beecdefdf9e9d",
            },
        ),
    ),
    "opa": Release(
        "open-policy-agent/opa",
        (1, 19, 1),
        {
            "linux-amd64": (
                "opa_linux_amd64_static",
                "c9f985ce0d345f5484006ade2c695ed9e3f308e4441139e46695c5c182ac0839",
            ),
            "linux-arm64": (
                "opa_linux_arm64_static",
                "19dcb5186fd394c32023918c53eaacda55f835abb05e13e0f9a766dd1429494f",
            ),
            "darwin-amd64": ("opa_darwin_amd64", "80a9e2bce1a44fd81dc4b5415439918786b4685f0709d533d0005abea7e10e02"),
            "darwin-arm64": ("opa_darwin_arm64", "805ce3f336154150bef73bafa2dab8806631851bccc7cae95bef46ffabdf8fc3"),
        },
    ),
}


def releases_url() -> str:
    """Return GitHub's address, or a mirror's. It is empty if the user has turned these downloads off."""
    return os.environ.get(URL_VARIABLE, _GITHUB).rstrip("/")


def from_release(name: str, folder: Path) -> Path:
    """Nothing is unpacked or run before its digest has matched."""
    release = RELEASES[name]
    if (platform := go_platform()) not in release.files:
        raise NotFetched(f"there is none for {platform}")
    file, expected = release.files[platform]
    url = f"{releases_url()}/{release.repository}/releases/download/v{'.'.join(map(str, release.version))}/{file}"
    if _download(url, fetched := folder / file) != expected:
        raise NotFetched(f"{file} does not have its pinned SHA-256")
    if file.endswith(".tar.gz"):
        with tarfile.open(fetched) as archive:
            member = archive.extractfile(f"{file.removesuffix('.tar.gz')}/{name}")
            (fetched := folder / name).write_bytes(member.read() if member else b"")
    fetched.chmod(0o755)
    return fetched


def _download(url: str, target: Path) -> str:
    """Return the file's SHA-256."""
    import httpx  # Slow to import, and needed only for an install.

    digest = hashlib.sha256()
    try:
        with (
            httpx.stream("GET", url, follow_redirects=True, timeout=_SILENCE_SECONDS_MAX) as response,
            target.open("wb") as file,
        ):
            for chunk in response.raise_for_status().iter_bytes():
                digest.update(chunk)
                if file.write(chunk) and file.tell() > _BYTES_MAX:
                    raise NotFetched("the download is too large")
    except httpx.HTTPStatusError as error:
        raise NotFetched(f"HTTP {error.response.status_code}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise NotFetched(str(error) or "no answer in time") from None
    except (ImportError, ValueError):  # httpx quotes the proxy's URL, which may hold a password.
        raise NotFetched("the proxy that the environment names cannot be used; SOCKS is not supported") from None
    return digest.hexdigest()
