"""One nats-server node, and the configuration file that it runs with."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_deploy.bus.accounts import Json, Tenant
from bondgate_deploy.programs.programs import DEPENDABLE_NATS, Version

_SYNCS_EVERY_WRITE_SINCE: Final = (2, 10)
# By default a server reserves each tenant's bound against three quarters of the free disk, and so would not start
# again once the disk is fuller. Tenants that all have a bound need no further one.
_NO_SERVER_LIMIT: Final = {"max_file_store": 2**50}


@dataclass(frozen=True)
class Tls:
    cert: Path
    key: Path
    authority: Path | None

    def config(self) -> Json:
        return {"cert_file": str(self.cert), "key_file": str(self.key)}


@dataclass(frozen=True)
class Cluster:
    """A node's cluster routes. The password keeps out others who hold a certificate from the same CA."""

    listen: str
    routes: Sequence[str]
    password: str

    def config(self, tls: Tls | None) -> Json:
        config = {
            "name": "bondgate",
            "listen": self.listen,
            "no_advertise": True,
            "authorization": {"user": "route", "password": self.password},
            "routes": [f"nats-route://route:{self.password}@{address}" for address in self.routes],
        }
        return config | (
            {"tls": tls.config() | ({"ca_file": str(tls.authority)} if tls.authority else {})} if tls else {}
        )


@dataclass(frozen=True)
class Node:
    name: str
    listen: str
    store: Path
    tls: Tls | None = None
    cluster: Cluster | None = None

    def config(
        self, tenants: Sequence[Tenant], version: Version = DEPENDABLE_NATS, replaces: bytes | None = None
    ) -> bytes:
        """Return the configuration as JSON, which nats-server accepts. Its only secret is a cluster's password.

        A reload cannot change the server's storage limit, so that stays as in the configuration that this `replaces`.
        """
        if len({each.settings.tenant for each in tenants}) < len(tenants):
            raise Refused(Reason.INVALID_HOME, "two of these homes have the same `tenant`")
        durable = {"sync_interval": "always"} if version >= _SYNCS_EVERY_WRITE_SINCE else {}
        is_bounded = (
            b"max_file_store" in replaces if replaces else all(each.settings.bus_storage_bytes for each in tenants)
        )
        config: Json = {
            "server_name": self.name,
            "listen": self.listen,
            "max_payload": limits.BUS_PAYLOAD_BYTES,
            "write_deadline": f"{limits.TRANSIT_SECONDS_MAX}s",  # By default a slow link is cut off after 10 s.
            "jetstream": {"store_dir": str(self.store)} | durable | (_NO_SERVER_LIMIT if is_bounded else {}),
            "accounts": {name: account for tenant in tenants for name, account in tenant.accounts().items()},
        }
        if self.tls:
            config["tls"] = self.tls.config() | {"handshake_first": True}
        if self.cluster:
            config["cluster"] = self.cluster.config(self.tls)
        return json.dumps(config, indent=1, ensure_ascii=False).encode()
