"""Check that the disk of the bus that `up` runs can hold `bus_storage_bytes`."""

import shutil

from bondgate.home import Home
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_deploy.bus.server_config import supervised_node


def require_disk_space(home: Home) -> None:
    """A bus that has run before starts again although its disk has since filled, and `health` warns of that."""
    if not (home.settings.run_bus and (wanted := home.settings.bus_storage_bytes)):
        return
    store = supervised_node(home).store
    disk = shutil.disk_usage(next(folder for folder in (store, *store.parents) if folder.exists()))
    if wanted > (room := disk.total if store.exists() else disk.free):
        cause = f"bus_storage_bytes is {wanted:,}, but the disk of {store} has room for {room:,} bytes"
        raise Refused(Reason.INVALID_HOME, f"{cause}; free some space, or lower it in {home.settings_file}")
