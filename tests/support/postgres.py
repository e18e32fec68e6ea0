"""A real PostgreSQL server on loopback, fetched from conda-forge. As a script, it fetches it."""

import asyncio
import atexit
import copy
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import psycopg
from platformdirs import user_cache_path

from bondgate.home.locks import exclusive
from bondgate_deploy.programs import installers
from support.programs import free_port

# PostgreSQL refuses to run as root.
_ACCOUNT = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


@cache
def installed():
    """Return the folder with the programs. Only the packages are cached, as another account may not read the cache."""
    cached, folder = user_cache_path("bondgate") / "postgresql", Path(tempfile.mkdtemp(prefix="bondgate-programs-"))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    with exclusive(cached.with_suffix(".lock"), "an install of PostgreSQL", seconds=600):
        return installers.from_conda_forge("postgresql", folder, cached).parent


class Postgres:
    """`url` logs in with a password as a role that may create roles and owns the database, but is no superuser."""

    def __init__(self, *settings):
        self.folder = Path(tempfile.mkdtemp(prefix="bondgate-postgres-"))
        self.port, self.password, self.settings, self.process = free_port(), secrets.token_hex(12), settings, None
        self.data, self.programs = self.folder / "data", installed()
        if _ACCOUNT:
            shutil.chown(self.folder, _ACCOUNT["user"])

    @property
    def url(self):
        return self.url_at(self.port)

    def url_at(self, port):
        return f"postgresql://keeper:{self.password}@127.0.0.1:{port}/bonds"

    def __enter__(self):
        self._run("initdb", "--no-sync", "-E", "UTF8", "--locale=C", "--auth=scram-sha-256", "--auth-local=trust",
                  "-U", "postgres", "-D", self.data)  # fmt: skip
        self.start()
        with self.superuser("postgres") as db:
            db.execute(f"CREATE ROLE keeper LOGIN CREATEROLE PASSWORD '{self.password}'")
            # Unlike C, this collation does not sort by code point, as most servers' do not.
            db.execute("CREATE DATABASE bonds OWNER keeper TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'")
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def superuser(self, database="bonds"):
        return psycopg.connect(host=str(self.folder), port=self.port, user="postgres", dbname=database, autocommit=True)

    def start(self):
        settings = ["listen_addresses=127.0.0.1", f"unix_socket_directories={self.folder}", *self.settings]
        command = [self.programs / "postgres", "-D", self.data, "-p", str(self.port), *(f"--{s}" for s in settings)]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, **_ACCOUNT)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(psycopg.OperationalError), self.superuser("postgres"):
                return
            time.sleep(0.05)
        raise AssertionError(self.log())

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)

    def processes(self):
        server = psutil.Process(self.process.pid)
        return [server, *server.children()]

    def kill(self):
        """End all of its processes at once. The next start recovers from the write-ahead log."""
        psutil.Process(self.process.pid).suspend()
        server, *others = self.processes()
        for each in others:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        server.kill()
        self.process.wait()
        while any(_is_alive(each) for each in others):
            time.sleep(0.02)

    async def pause(self, seconds):
        paused = self.processes()
        try:
            for each in paused:
                with suppress(psutil.NoSuchProcess):
                    each.suspend()
            await asyncio.sleep(seconds)
        finally:
            for each in paused:
                with suppress(psutil.NoSuchProcess):
                    each.resume()

    def base_backup(self, *options):
        """Return a folder with what a replica would have, if it fell behind from now on."""
        backup = self.folder / secrets.token_hex(4)
        login = ["-h", self.folder, "-p", str(self.port), "-U", "postgres"]
        self._run("pg_basebackup", *login, "--checkpoint=fast", "--no-sync", *options, "-D", backup)
        return backup

    def go_back_to(self, backup, *, promote):
        """Replace the server with one on a `backup`. Promoted, it starts a new timeline, as in a failover."""
        self.kill()
        self.data = backup
        if promote:
            (backup / "standby.signal").touch()
        self.start()
        if promote:
            self.promote()

    def promote(self):
        with self.superuser() as db:
            db.execute("SELECT pg_promote()")

    def synchronous_replica(self):
        """Start a second server, for which each commit here waits. The caller stops it."""
        replica = copy.copy(self)
        replica.port, replica.data = free_port(), self.base_backup("--write-recovery-conf")
        replica.start()
        with self.superuser() as db:
            db.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            db.execute("SELECT pg_reload_conf()")
            while not db.execute("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'").fetchone():
                time.sleep(0.05)
        return replica

    def log(self):
        return (self.folder / "log").read_text()

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.folder, **_ACCOUNT)
        assert done.returncode == 0, done.stdout + done.stderr


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    installed()
