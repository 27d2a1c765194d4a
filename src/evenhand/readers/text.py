"""A text file in any encoding, as blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Generator
from functools import lru_cache
from itertools import chain, filterfalse, islice

from evenhand.errors import RefusedError
from evenhand.limits import MAX_LINE_BYTES
from evenhand.readers.files import File

BLOCK_BYTES = 2**23
HEAD_BYTES = 2**16

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1257", "shift_jis", "gbk"),
)
_DOUBT = 1.5  # On a few labels, a wrong code page can outscore the right one by this factor.
_LATIN_IN_UTF8 = re.compile(rb"\xc3[\x80-\xbf]")


def line_blocks(file: File, encoding: str | None, size: int) -> Generator[bytes]:
    """About `size` bytes at a time, each block ending where a line ends."""
    rest: list[bytes] = []
    for chunk in utf8_chunks(file, encoding, size):
        # A return at the very end may be the first half of a Windows line ending.
        if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
            yield b"".join([*rest, memoryview(chunk)[:end]])
            rest = []
        rest.append(chunk[end:])
        refuse_long_line(sum(map(len, rest)), file)
    if last := b"".join(rest).removesuffix(b"\x1a"):
        yield last + b"\n"


def refuse_long_line(size: int, file: File) -> None:
    if size > MAX_LINE_BYTES:
        raise RefusedError(
            f"{file.name} has a row of more than {MAX_LINE_BYTES // 2**20} MiB, which is the "
            "limit. Check that its rows are on separate lines, and that its quotes are closed."
        )


def utf8_chunks(file: File, encoding: str | None, size: int) -> Generator[bytes]:
    """ASCII reads the same in every encoding, so the choice waits for the first other byte."""
    size = min(size, max(HEAD_BYTES, 20 * file.size))  # A big buffer is slow for a small file.
    with file.unpacked() as stream:
        chunks = iter(lambda: stream.read(size), b"")
        try:
            "".encode(encoding or "utf-8")  # Raises LookupError for what is no text encoding.
            for first in chunks:
                if not first.isascii() or b"\0" in first[:99] or (encoding and b"\x1b" in first):
                    break
                yield first
            else:
                return
            first += stream.read(HEAD_BYTES)
            encoding = find_encoding(first, encoding, file)
            decoder = codecs.getincrementaldecoder(encoding)()
            for chunk in chain([first], chunks):
                if encoding == "cp1252" and _LATIN_IN_UTF8.search(chunk):
                    raise UnicodeError
                yield decoder.decode(chunk).removeprefix("\ufeff").encode()
            decoder.decode(b"", final=True)
        except LookupError:
            raise RefusedError(
                f"`encoding: {encoding}` is unknown. Use a name such as utf-8 or cp1252."
            ) from None
        except UnicodeError:
            raise _not_text(file) from None


def find_encoding(start: bytes, given: str | None, file: File) -> str:
    """Unicode shows itself, so a code page that is given is for the other files of a folder."""
    lines = filterfalse(bytes.isascii, start.splitlines(keepends=True))
    sample = start if b"\0" in start[:99] else b"".join(islice(lines, 200))
    found = _detect(sample[:HEAD_BYTES])
    if sample and found.startswith("utf") and not (given or "").lower().startswith("utf"):
        return found
    if given or found == "cp1252":
        return given or found
    raise _not_text(file, f"{found} or cp1252")


@lru_cache(maxsize=16)
def _detect(sample: bytes) -> str:
    """The likeliest encoding, or cp1252 where that reads nearly as well."""
    import chardet

    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS)
    best, western = guesses[0], sample.decode("cp1252", "replace")
    close = [g for g in guesses if _DOUBT * g["confidence"] >= best["confidence"]]
    if any(sample.decode(g["encoding"] or "cp1252", "replace") == western for g in close):
        return "cp1252"
    return str(best["encoding"]).lower()


def _not_text(file: File, likely: str = "cp1252") -> RefusedError:
    return RefusedError(
        f"{file.name} is not text in one known encoding. Set `encoding:` to the one that it was "
        f"saved in, such as {likely}, or save it again as UTF-8."
    )
