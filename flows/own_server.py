"""Where the server that `evenhand serve` starts keeps its database and its password."""

import os
from pathlib import Path

from evenhand.flows.server import Server, new_password
from evenhand.store.store import write_whole


def own_server(port: int) -> Server:
    """The server of this port, running or not. A password is made the first time."""
    home = (
        Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser().absolute()
        / f"evenhand-{port}"
    )
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if given := os.environ.get("PREFECT_API_AUTH_STRING"):
        return Server(port, given, home)
    if not password_file(home).exists():
        write_whole(password_file(home), new_password().encode(), 0o600)
    return Server(port, password_file(home).read_text().strip(), home)


def password_file(home: Path) -> Path:
    return home / "password"
