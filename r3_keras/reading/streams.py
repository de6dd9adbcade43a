"""A text file, gzipped or not and in any supported encoding, as blocks of whole UTF-8 lines."""

import codecs
import contextlib
import io
from collections.abc import Iterable, Iterator
from typing import Any

import charset_normalizer
from isal import igzip, isal_zlib

from r3_keras.reading import options
from r3_keras.storage import files

MAX_LINE_BYTES = 4 << 20
_BLOCK_BYTES = 16 << 20
_GZIP_ERRORS: Any = (EOFError, igzip.BadGzipFile, isal_zlib.error)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def _raw_blocks(file: io.BufferedReader, reading: options.Reading) -> Iterator[bytes]:
    stream: Any = igzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file
    try:
        while block := stream.read(_BLOCK_BYTES):
            yield block + stream.readline(MAX_LINE_BYTES + 1)
    except _GZIP_ERRORS as error:
        raise reading.error(
            f"the gzip file is cut off or damaged ({error}); fetch or save it again."
        ) from error


def _encoding(block: bytes, reading: options.Reading) -> str:
    # The padding completes a UTF-16 line end that the block cut in two.
    sample = block + b" " * (len(block) % 2)
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=_ENCODINGS, threshold=100.0, preemptive_behaviour=False
    )
    possible = {name for match in matches for name in match.could_be_from_charset}
    for encoding in _ENCODINGS:
        if encoding in possible:
            return encoding
    raise reading.error("not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8.")


def blocks(file: io.BufferedReader, reading: options.Reading) -> Iterator[bytes]:
    """Yields UTF-8 blocks that end at a line's end, with every line end a line feed."""
    decoder, rest = None, b""
    for block in _raw_blocks(file, reading):
        # ASCII reads the same in UTF-8 and Windows-1252, so the first other byte decides.
        if decoder is None and not block.isascii():
            encoding = _encoding(block, reading).replace("utf_8", "utf_8_sig")
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            block = rest + (decoder.decode(block).encode() if decoder else block)
        except UnicodeError as error:
            raise reading.error(f"mixed encodings ({error}); save it as UTF-8.") from error
        end = (block.rfind(b"\n") + 1) or (block.rfind(b"\r", 0, -1) + 1) or len(block)
        block, rest = block[:end], block[end:]
        yield _line_feeds(block)
    if rest:
        yield _line_feeds(rest)


def _line_feeds(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def too_long(reading: options.Reading, where: str) -> Exception:
    """The refusal of an overlong line."""
    limit = MAX_LINE_BYTES >> 20
    return reading.error(f"{where} is over the limit of {limit} MiB; put one review on each line.")


@contextlib.contextmanager
def on_disk(text: Iterable[bytes]) -> Iterator[str]:
    """Copies blocks to a scratch file that DuckDB can open."""
    with files.scratch() as folder:
        path = folder / "table"
        with path.open("wb") as file:
            file.writelines(text)
        yield str(path)
