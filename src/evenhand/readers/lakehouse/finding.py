"""Telling a table from a folder of files."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from evenhand.errors import RefusedError
from evenhand.readers.files import File, file_info, file_system, reaching
from evenhand.readers.lakehouse import delta, iceberg
from evenhand.readers.lakehouse.snapshot import Snapshot
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import refusing_damage
from evenhand.readers.values import Window
from evenhand.urls import without_credentials

_OTHER_FILE = re.compile(r"/[^/=]*\.(?!parquet$)[a-z]\w*$")
_METADATA_FILE = re.compile(r"/v?(\d+)(-[\w-]+)?(\.gz)?\.metadata\.json$")


def find_snapshot(location: str, options: ReadOptions, window: Window | None) -> Snapshot | None:
    """The table that `location` names, or the part of a Delta table. None for plain files."""
    if location.startswith(iceberg.CATALOG_SCHEME) or location.endswith(".metadata.json"):
        return iceberg.snapshot(location, location, options, window)
    shown = without_credentials(location)
    system, path = file_system(location, shown)
    if "http" in system.protocol:  # It has no folders.
        return None
    path = path.rstrip("/")
    folders = [path] if _OTHER_FILE.search(path) else _folders_down_to(path)
    with reaching(shown):
        system.invalidate_cache()
        root = next((each for each in folders if _exists(system, f"{each}/_delta_log")), None)
        metadata = None if root else _current_metadata(system, path, shown)

    def address(found: str) -> str:
        if "file" in system.protocol:
            return found
        return location.rstrip("/").removesuffix(path) + found  # With the scheme as it was written.

    if root:
        return delta.snapshot(address(root), path.removeprefix(root).lstrip("/"), options, window)
    return iceberg.snapshot(address(path), address(metadata), options, window) if metadata else None


def refuse_files_of_tables(files: Sequence[File]) -> None:
    """Read one by one, a table's files would give its deleted rows too."""
    system = files[0].system
    if "http" in system.protocol:
        return
    tabular = (".parquet", ".orc", ".avro")
    holders = {file.path.rpartition("/")[0]: file for file in files if file.path.endswith(tabular)}
    folders = {
        folder: file
        for holder, file in holders.items()
        for folder in _folders_down_to(
            Path(holder).resolve().as_posix() if file.is_local else holder
        )
    }
    for folder, file in folders.items():
        with reaching(file.name):
            kind = _kind_of_table(system, folder)
        if kind:
            remedy = "Export it as Parquet" if kind == "Hudi" else "Name the table's own folder"
            raise RefusedError(
                f"{file.name} belongs to a table ({kind}) whose files hold deleted rows too. "
                f"{remedy}, and choose rows with `columns.time` or `where`."
            )


def _kind_of_table(system: Any, folder: str) -> str | None:
    if folder.endswith("/data") and _metadata_files(system, folder.removesuffix("/data")):
        return "Iceberg"
    logs = {"Delta": "_delta_log", "Hudi": ".hoodie"}
    return next((kind for kind, log in logs.items() if _exists(system, f"{folder}/{log}")), None)


def _current_metadata(system: Any, root: str, shown: str) -> str | None:
    """Only a catalog knows for sure which is current, so any doubt is refused."""
    if not (versions := _metadata_files(system, root)):
        return None
    ends = [path for number, path in versions if number in (versions[0][0], versions[-1][0])]
    if len({_identity(system, path)[1] for path in ends}) > 1:  # It was dropped, and made again.
        identities = {path: _identity(system, path) for _, path in versions}
        newest = max(identities.values())[1]
        versions = [each for each in versions if identities[each[1]][1] == newest]
    numbers = [number for number, _ in versions]
    # Two of the last are a commit that lost a race.
    if numbers.count(numbers[-1]) > 1:
        raise RefusedError(
            f"The folder of the Iceberg table {shown} does not show which version is current. "
            "Name its .metadata.json file, or the table as iceberg://catalog/namespace.table."
        )
    return versions[-1][1]


def _identity(system: Any, path: str) -> tuple[int, str]:
    """When a metadata file was written, and for which table."""
    with File(path, path, 0, (), system).unpacked() as stream, refusing_damage(path, ValueError):
        metadata = json.loads(stream.read())
    return metadata.get("last-updated-ms", 0), metadata.get("table-uuid", "")


def _metadata_files(system: Any, root: str) -> list[tuple[int, str]]:
    if not _exists(system, f"{root}/metadata"):
        return []
    paths = system.ls(f"{root}/metadata", detail=False)
    return sorted((int(name[1]), path) for path in paths if (name := _METADATA_FILE.search(path)))


def _folders_down_to(path: str) -> list[str]:
    """Those that could be a table's root, which a partition's folder cannot."""
    steps = [*reversed(PurePosixPath(path).parents), PurePosixPath(path)]
    return [str(step) for step in steps if step.name and "=" not in step.name]


def _exists(system: Any, path: str) -> bool:
    with suppress(PermissionError):
        return file_info(system, path) is not None
    return False
