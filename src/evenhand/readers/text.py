"""A text file in any encoding, as blocks of whole UTF-8 lines."""

import codecs
import math
import re
from collections.abc import Generator, Iterator
from itertools import islice

from evenhand.errors import RefusedError
from evenhand.readers.files import File

BLOCK_BYTES = 2**23
HEAD_BYTES = 2**16

# Given every code page, the library takes a few accented labels for some rare one.
_NARROW_ENCODINGS = ["utf_8", "cp1252"]
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# Four accented letters in a row are another script, and the second form is UTF-8 mixed in.
_NOT_WESTERN = re.compile(rb"[^\x00-\x7f\xa0]{4}|\xc3[\x80-\xbf]")


def line_blocks(file: File, encoding: str | None, size: int) -> Generator[bytes]:
    """About `size` bytes at a time, each block ending where a line ends."""
    rest = b""
    for chunk in _utf8_chunks(file, encoding, size):
        # A return at the very end may be the first half of a Windows line ending.
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end:
            yield b"".join([rest, memoryview(chunk)[:end]])
            rest = b""
        rest += chunk[end:]
    if rest := rest.removesuffix(b"\x1a"):
        yield rest + b"\n"


def _utf8_chunks(file: File, encoding: str | None, size: int) -> Iterator[bytes]:
    decoder = None
    size = min(size, max(HEAD_BYTES, 20 * file.size))  # A big buffer is slow for a small file.
    with file.unpacked() as stream:
        try:
            "".encode(encoding or "utf-8")  # Raises LookupError for what is no text encoding.
            while chunk := stream.read(size):
                if decoder is None and not encoding and chunk.isascii() and b"\0" not in chunk[:99]:
                    yield chunk  # It reads the same in every encoding, so the choice can wait.
                elif decoder is None:
                    chunk += stream.read(HEAD_BYTES)
                    decoder = codecs.getincrementaldecoder(encoding or _detect(chunk, file))()
                    yield decoder.decode(chunk).removeprefix("\ufeff").encode()
                else:
                    yield decoder.decode(chunk).encode()
            if decoder is not None:
                decoder.decode(b"", final=True)
        except LookupError:
            raise RefusedError(
                f"`encoding: {encoding}` is unknown. Use a name such as utf-8 or cp1252."
            ) from None
        except UnicodeError:
            raise _not_text(file) from None


def _detect(chunk: bytes, file: File) -> str:
    from charset_normalizer import from_bytes

    if b"\0" in chunk[:99]:
        candidates, sample = _WIDE_ENCODINGS, chunk[: min(len(chunk), HEAD_BYTES) // 2 * 2]
    else:
        *lines, cut_short = chunk.splitlines(keepends=True)
        telling = islice((line for line in lines if not line.isascii()), 200)
        candidates, sample = _NARROW_ENCODINGS, b"".join(telling) or cut_short
    matches = from_bytes(sample, cp_isolation=candidates, threshold=math.inf)
    # Bytes are hardly ever valid UTF-8 by chance, however odd the text looks to the library.
    match = next((match for match in matches if match.encoding == "utf_8"), matches.best())
    if match is None or (match.encoding == "cp1252" and _NOT_WESTERN.search(sample)):
        raise _not_text(file)
    return match.encoding


def _not_text(file: File) -> RefusedError:
    return RefusedError(
        f"{file.name} is not text in one known encoding. Set `encoding:` to the one that it was "
        "saved in, such as cp1252, or save it again as UTF-8."
    )
