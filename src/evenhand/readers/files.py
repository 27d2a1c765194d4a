"""A file on any file system, packed or not, as a stream of bytes."""

import hashlib
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import unquote

import pyarrow as pa

from evenhand.errors import DataNotReadyError, RefusedError
from evenhand.readers.parts import refusing_damage

NOT_DATA = re.compile(
    r"(^|/)(\.|~\$|_(?!temporary/)[^/=]*/|_SUCCESS$|_(common_)?metadata$|_(started|committed)_\d+$)"
    r"|(^|/)(Thumbs\.db|desktop\.ini|README(\.txt)?)$|(\.(md|ya?ml|pdf|crc)|_\$folder\$|/)$",
    re.IGNORECASE,
)
_CODECS = {rb"\x1f\x8b": "gzip", rb"BZh\d(1AY|\x17rE)": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}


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
        digest, size = hashlib.sha256(), 0
        with refusing_damage(self.name), self.open() as stream:
            while chunk := stream.read(2**18):
                digest.update(chunk)
                size += len(chunk)
        return {"path": self.name, "bytes": size, "sha256": digest.hexdigest()}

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


@contextmanager
def reaching(shown: str) -> Iterator[None]:
    try:
        yield
    except RefusedError:
        raise
    except PermissionError:
        raise RefusedError(f"There is no permission to read {shown}.") from None
    except Exception as error:  # Each file system raises its own kinds, which may quote secrets.
        raise DataNotReadyError(
            f"{shown} is out of reach or busy ({type(error).__name__}). Try again later, or "
            "check its address and credentials."
        ) from None
