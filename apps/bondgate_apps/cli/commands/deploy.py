"""`bondgate deploy`: set up a bus that other machines reach, split a home, and move its stores."""

import sys
from contextlib import aclosing
from pathlib import Path
from typing import Annotated

import typer

from bondgate.bus.retry import is_unavailable
from bondgate.home import Home
from bondgate.home.store_url import connection_options
from bondgate_apps.cli.administration import home_to_change
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.options import AdminOption, FollowOption, HomeOption, JsonOption, duration_option
from bondgate_apps.cli.output import present
from bondgate_apps.cli.progress import WaitProgress
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step
from bondgate_contracts.base.plurals import count
from bondgate_deploy.bus import server_config, topology
from bondgate_deploy.bus.tls_files import UserCertificates
from bondgate_deploy.homes.split import split as split_home
from bondgate_deploy.homes.store_migration import SQLITE, Migration, migrate_stores

FolderOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write.")]
ListenOption = Annotated[
    str | None, typer.Option(metavar="HOST[:PORT]", help="What to bind. Default: as before, or a new URL's.")
]
CertOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Your own chain. Default: from a private CA.")]
KeyOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")]
AuthorityOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Its CA. Default: the system's.")]


def tls(
    url: Annotated[str, typer.Argument(metavar="URL", help="tls://HOST:PORT, as every machine reaches the bus.")],
    listen: ListenOption = None,
    tls_cert: CertOption = None,
    tls_key: KeyOption = None,
    tls_ca: AuthorityOption = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Open the bus that `up` runs to other machines, under TLS.

    Example: bondgate deploy tls tls://bus.example:4222 --listen 0.0.0.0
    """
    server_config.expose_supervised_bus(Home(home_path), url, listen, UserCertificates(tls_cert, tls_key, tls_ca))
    present({"bus": url}, as_json, lambda _: echo(f"The bus is {url} from the next start: `bondgate down`, then `up`."))


def render(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to write. Default: in the home.")] = None,
    url: Annotated[list[str] | None, typer.Option("--url", metavar="URL", help="One, or three for a cluster.")] = None,
    listen: ListenOption = None,
    route: Annotated[
        list[str] | None, typer.Option(metavar="HOST:PORT", help="For each node. Default: its port plus 2000.")
    ] = None,
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="For the streams. Default: under --out.")] = None,
    tenant: Annotated[list[Path] | None, typer.Option(metavar="HOME", help="Another home to share the bus.")] = None,
    tls_cert: CertOption = None,
    tls_key: KeyOption = None,
    tls_ca: AuthorityOption = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the configuration of a bus that someone else runs, and point the home at it.

    Example: bondgate deploy render --out nats --url tls://bus.example:4222
    """
    files = server_config.render(
        home := Home(home_path),
        out or home.state_folder / "rendered",
        url or [],
        listen=listen,
        routes=route or [],
        store=store,
        others=[Home(each) for each in tenant or ()],
        certs=UserCertificates(tls_cert, tls_key, tls_ca),
    )
    present({"files": [str(each) for each in files]}, as_json, lambda _: _show_rendered(files))


@async_command
async def provision(
    replicas: Annotated[int | None, typer.Option(metavar="N", min=1, max=5, help="Default: one for each node.")] = None,
    wait: Annotated[float, duration_option("--wait", "Keep trying this long, while the bus starts.")] = 0,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make the streams and consumers on the bus. Safe to repeat.

    Example: bondgate deploy provision --wait 60
    """
    home = Home(home_path)
    copies = replicas or len(home.settings.urls)
    async with aclosing(topology.admin_bus(home)) as admin:
        warning = await WaitProgress(wait).until(
            lambda _: topology.provision(admin, home.settings, home.trust(), copies), is_unavailable
        )
    if warning:
        echo_err(f"Warning: {warning}")
    present(
        {"replicas": copies}, as_json, lambda _: echo(f"The streams are there, with {count(copies, 'replica')} each.")
    )


def split(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Participants whose keys are in this home.")],
    out: FolderOption,
    follow: FollowOption = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move participants into a home of their own, for a container or another account.

    Example: bondgate deploy split signer --out /srv/bondgate-signer --follow
    """
    split_home(Home(home_path), names, target := Home(out), follow=follow)
    present({"home": str(target.path)}, as_json, lambda _: echo(f"The home of {', '.join(names)} is {target.path}."))
    echo_err(f"Run {', '.join(names)} with --home {target.path} from now on.")


def migrate_store(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="postgresql://..., `-` to read that from standard input, or `sqlite`.")
    ],
    admin: AdminOption = None,
    home_path: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move a stopped home's stores to PostgreSQL, or back to SQLite. The copy is checked, and the source stays.

    Example: bondgate deploy migrate-store postgresql://admin@db.example/bondgate
    """
    target = sys.stdin.readline().strip() if url == "-" else url
    if url not in ("-", SQLITE) and "password" in connection_options(url):
        echo_err("Other users of this machine can see a command's arguments. Use `-` to give a password unseen.")
    present(migrate_stores(home_to_change(home_path, admin), target), as_json, _show_migrated)


def _show_migrated(done: Migration) -> None:
    echo(f"The stores of {', '.join(done.rows)} are in {done.to}: {count(sum(done.rows.values()), 'row')}, checked.")
    echo("The earlier ones hold item text, which no recall erases from now on. Delete them when you are sure:")
    for place in done.left:
        echo(f"  {place}")
    echo_next_step("up --detach")


def _show_rendered(files: list[Path]) -> None:
    for each in files:
        echo(f"Start or reload: nats-server --config {each}")
    echo_next_step("deploy provision --wait 60")
