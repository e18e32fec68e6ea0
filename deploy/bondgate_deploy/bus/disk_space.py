"""Check that the disk of the bus that `up` runs can hold `bus_storage_bytes`."""

import shutil

from bondgate.home import Home
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_deploy.bus.server_config import supervised_node


def require_disk_space(home: Home) -> None:
    """What the streams already hold counts as room, so a bus that has filled its storage can start again."""
    if not (home.settings.run_bus and (wanted := home.settings.bus_storage_bytes)):
        return
    store = supervised_node(home).store
    disk = next(folder for folder in (store, *store.parents) if folder.exists())
    room = shutil.disk_usage(disk).free + sum(each.stat().st_size for each in store.rglob("*.blk"))
    if wanted > room:
        cause = f"bus_storage_bytes is {wanted:,}, but the disk of {store} has room for {room:,} bytes"
        raise Refused(Reason.INVALID_HOME, f"{cause}; free some space, or lower it in {home.settings_file}")
