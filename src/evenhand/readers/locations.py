"""The files at a path, under a folder or matching a glob, on any file system."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import fsspec
from fsspec.utils import glob_translate

from evenhand.errors import DataAbsentError, DataNotReadyError, RefusedError
from evenhand.readers.files import NOT_DATA, File, reaching
from evenhand.urls import without_credentials

_UNFINISHED = re.compile(r"(^|/)_temporary/|\.(tmp|part|partial|crdownload|_COPYING_)$")
_VERSIONED_TABLE = re.compile(r"(^|/)(_delta_log|\.hoodie)/")
_STAMPS = ("mtime", "ino", "ETag", "etag", "generation", "LastModified", "Last-Modified", "created")


def list_files(location: str) -> tuple[File, ...]:
    """The data files at a path, under a folder or matching a glob, in order of name."""
    shown = without_credentials(location)
    system, root = file_system(location, shown)
    with reaching(shown):
        system.invalidate_cache()
        info = _info(system, root)
        is_file = info is not None and info["type"] != "directory"
        found = {root: info} if is_file else _search(system, root, info is not None, shown)
    if not found:
        raise DataAbsentError(f"There is no data file at {shown}. Check the path.")
    files = []
    for path, info in sorted(found.items()):
        name = path if "://" not in location else without_credentials(system.unstrip_protocol(path))
        if info["size"] == 0:
            raise DataNotReadyError(f"{name} is empty. Wait until it is written, or remove it.")
        files.append(
            File(name, path, info["size"], tuple(info.get(key) for key in _STAMPS), system)
        )
    return tuple(files)


def file_system(location: str, shown: str) -> tuple[Any, str]:
    if "://" not in location:
        return fsspec.filesystem("file"), Path(location).expanduser().absolute().as_posix()
    with reaching(shown):
        try:
            system, root = fsspec.url_to_fs(location)
        except ImportError:
            raise RefusedError(
                f"Reading {shown} needs its fsspec package. For S3, install evenhand[s3]."
            ) from None
        except ValueError:
            raise RefusedError(
                f"{shown} is no known kind of URL. A database needs `query:`."
            ) from None
    return system, root


def _info(system: Any, path: str) -> Any:
    """None if nothing is there. fsspec's `isfile` and `exists` say that of any failure too."""
    try:
        return system.info(path)
    except (FileNotFoundError, NotADirectoryError) as error:
        cause = error.__cause__  # Over HTTP, every failure is wrapped in FileNotFoundError.
        if "http" in system.protocol and cause and getattr(cause, "status", 0) not in {404, 410}:
            raise cause from None
        return None


def _literal_start(system: Any, pattern: str) -> str:
    """The folder that a glob starts from. Brackets in the name of one that exists are no glob."""
    base = re.split(r"[^/]*[*?[]", pattern)[0]
    while (step := re.match(r"[^/*?]*/", pattern[len(base) :])) and _info(system, base + step[0]):
        base += step[0]
    return base


def _matches(system: Any, path: str, steps: Sequence[str]) -> dict[str, Any]:
    """The files in or at whatever `steps` lead to. fsspec's `glob` hides a failure to list."""
    if (info := _info(system, path)) is None:
        return {}
    if info["type"] != "directory":
        return {} if steps else {path: info}
    if not steps:
        return _walk(system, path)
    if steps[0] == "**":
        at, under = (glob_translate("/".join([*steps, *more])) for more in ([], ["**"]))
        wanted, start = re.compile(f"{at}|{under}").match, len(path.rstrip("/")) + 1
        return {name: info for name, info in _walk(system, path).items() if wanted(name[start:])}
    found: dict[str, Any] = {}
    for entry in system.ls(path, detail=False):
        if entry != path and fnmatchcase(entry.rstrip("/").rpartition("/")[2], steps[0]):
            found |= _matches(system, entry, steps[1:])
    return found


def _search(system: Any, root: str, is_folder: bool, shown: str) -> dict[str, Any]:
    """Every data file under a folder, or under whatever a glob matches."""
    base = root if is_folder else _literal_start(system, root)
    found = _matches(system, base, list(filter(None, root[len(base) :].split("/"))))
    finished = {path.rpartition("/")[0] for path in found if path.endswith("/_SUCCESS")}
    files = {}
    for path, info in found.items():
        below = path.removeprefix(base)
        if _VERSIONED_TABLE.search(below):
            raise RefusedError(
                f"{shown} holds a Delta or Hudi table, whose files hold deleted rows too. "
                "Name a Delta table's own folder; export a Hudi table's current rows as Parquet."
            )
        if NOT_DATA.search(below) or (info["size"] == 0 and path.rpartition("/")[0] in finished):
            continue
        if _UNFINISHED.search(below):
            raise DataNotReadyError(f"{shown} is still being written: it holds {below}.")
        files[path] = info
    return files


def _walk(system: Any, folder: str) -> dict[str, Any]:
    """Unlike `find`, this follows links to folders and does not pass over one it cannot list."""
    if "file" not in system.protocol:
        is_bucket = system.async_impl and "http" not in system.protocol  # It lists in one go.
        strictly = {} if is_bucket else {"on_error": "raise"}
        return dict(system.find(folder, detail=True, **strictly))
    found: dict[str, Any] = {}
    for entry in Path(folder).iterdir():
        path = entry.as_posix()
        found |= _walk(system, path) if entry.is_dir() else {path: system.info(path)}
    return found
