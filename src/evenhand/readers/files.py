"""The files at a path, under a folder or matching a glob, on any file system, packed or not."""

import hashlib
import io
import lzma
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import unquote

import fsspec
import pyarrow as pa
from fsspec.utils import glob_translate

from evenhand.errors import DataAbsentError, DataNotReadyError, RefusedError
from evenhand.readers.parts import refusing_damage, reworded
from evenhand.urls import without_credentials

NOT_DATA = re.compile(
    r"(^|/)(\.|~\$|_(?!temporary/)[^/=]*/|_SUCCESS$|_(common_)?metadata$|_(started|committed)_\d+$)"
    r"|(^|/)(Thumbs\.db|desktop\.ini|README(\.txt)?)$|(\.(md|ya?ml|pdf|crc)|_\$folder\$|/)$",
    re.IGNORECASE,
)
_CODECS = {rb"\x1f\x8b": "gzip", rb"BZh\d(1AY|\x17rE)": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}

_UNFINISHED = re.compile(r"(^|/)_temporary/|\.(tmp|part|partial|crdownload|_COPYING_)$")
_STAMPS = ("mtime", "ino", "ETag", "etag", "generation", "LastModified", "Last-Modified", "created")


@dataclass(frozen=True)
class File:
    """A file on any file system, as it was when it was listed."""

    name: str
    path: str = field(repr=False)
    size: int
    stamp: tuple[Any, ...]
    system: Any = field(repr=False, compare=False)

    @property
    def is_local(self) -> bool:
        return "file" in self.system.protocol

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that folders named ``key=value`` give."""
        pairs = re.findall(r"(?<=/)([^/=]+)=([^/]*)(?=/)", self.name)
        return {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, value in pairs
        }

    def open(self) -> IO[bytes]:
        """The bytes as they are stored."""
        if "memory" in self.system.protocol:  # Its open files may share one position.
            return io.BytesIO(self.system.cat_file(self.path))
        stream: Any = Path(self.path).open("rb") if self.is_local else _RemoteStream(self)  # noqa: SIM115
        return cast(IO[bytes], stream)

    def for_arrow(self) -> Any:
        """The bytes as they are stored, in a stream that Arrow reads fastest."""
        return pa.OSFile(self.path) if self.is_local else self.open()

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        """The bytes without their compression, whatever the file is called."""
        with ExitStack() as stack:
            stream = stack.enter_context(self.open())
            start = stream.read(8)
            stream.seek(0)
            if codec := next((c for magic, c in _CODECS.items() if re.match(magic, start)), None):
                stream = stack.enter_context(pa.CompressedInputStream(stream, codec))
            elif start.startswith(b"\xfd7zXZ"):
                stream = stack.enter_context(lzma.open(stream))
            elif start.startswith(b"PK\x03\x04"):
                stream = stack.enter_context(self._unzipped(stream))
            yield stream

    def fingerprint(self) -> dict[str, Any]:
        """The file's name, size and SHA-256."""
        with refusing_damage(self.name), self.open() as stream:
            size, digest = hashed(stream)
        return {"path": self.name, "bytes": size, "sha256": digest}

    def _unzipped(self, stream: IO[bytes]) -> IO[bytes]:
        archive = zipfile.ZipFile(stream)
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # A workbook.
            stream.seek(0)
            return stream
        members = [name for name in archive.namelist() if not NOT_DATA.search(name)]
        if len(members) != 1:
            raise RefusedError(f"{self.name} holds {len(members)} files. Unzip it into a folder.")
        with refusing_damage(self.name, RuntimeError):
            return archive.open(members[0])


class _RemoteStream(io.IOBase):
    """Tells a failure of the network from damage, which whoever parses the bytes cannot."""

    def __init__(self, file: File) -> None:
        self._file = file
        with reaching(file.name):
            self._stream = file.system.open(file.path)

    def read(self, size: int = -1) -> bytes:
        with reaching(self._file.name):
            content: bytes = self._stream.read(size)
            if len(content) != size and self.tell() < (self._file.size or 0):
                raise EOFError
            return content

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._stream.seek(offset, whence))

    def tell(self) -> int:
        return int(self._stream.tell())

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        if stream := getattr(self, "_stream", None):
            stream.close()
        super().close()


def hashed(stream: IO[bytes]) -> tuple[int, str]:
    """The size and SHA-256 of what a stream gives."""
    digest, size = hashlib.sha256(), 0
    while chunk := stream.read(2**18):
        digest.update(chunk)
        size += len(chunk)
    return size, digest.hexdigest()


def list_files(location: str) -> tuple[File, ...]:
    """The data files at a path, under a folder or matching a glob, in order of name."""
    shown = without_credentials(location)
    system, root = file_system(location, shown)
    with reaching(shown):
        system.invalidate_cache()
        info = file_info(system, root)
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


def file_info(system: Any, path: str) -> Any:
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
    while (step := re.match(r"[^/*?]*/", pattern[len(base) :])) and file_info(
        system, base + step[0]
    ):
        base += step[0]
    return base


def _matches(system: Any, path: str, steps: Sequence[str]) -> dict[str, Any]:
    """The files in or at whatever `steps` lead to. fsspec's `glob` hides a failure to list."""
    if (info := file_info(system, path)) is None:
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


def reaching(name: str) -> AbstractContextManager[None]:
    """Each file system raises its own kinds of error."""
    words = "is out of reach or busy ({}). Try again later, or check its address and credentials."
    return reworded(name, lambda e: DataNotReadyError(f"{name} {words.format(type(e).__name__)}"))
