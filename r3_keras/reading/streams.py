"""A text file, compressed or not and in any encoding, as blocks of whole UTF-8 lines."""

import codecs
import contextlib
import io
import lzma
import pathlib
import re
from collections.abc import Iterable, Iterator
from compression import zstd
from typing import cast

import chardet
import numpy as np
import xopen
from isal import isal_zlib

from r3_keras import errors
from r3_keras.reading import options
from r3_keras.storage import files

MAX_LINE_BYTES = 4 << 20
_BLOCK_BYTES, _SAMPLE_BYTES = 24 << 20, 200_000
_DAMAGE: tuple = (
    EOFError,
    OSError,
    isal_zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
)
# What spreadsheets and shops save in. With DOS's code pages among the choices too, a Western file
# that has few accents is often taken for one of those.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254"),
    *("mac_roman", "cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949"),
]


@contextlib.contextmanager
def opened(path: pathlib.Path, reading: options.Reading) -> Iterator[io.BufferedReader]:
    """A file's bytes, decompressed if its start says that they are compressed."""
    with path.open("rb") as raw, decompressed(raw, reading) as file:
        yield file


@contextlib.contextmanager
def decompressed(raw: io.BufferedReader, reading: options.Reading) -> Iterator[io.BufferedReader]:
    """The same for an open file."""
    try:
        with xopen.xopen(_Unnamed(raw), "rb", threads=0) as file:
            yield cast(io.BufferedReader, file)  # Every codec's reader can peek.
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # The system's own, such as a full disk.
            raise
        raise reading.error(
            f"the compressed file is cut off or damaged ({error}); fetch or save it again."
        ) from error


class _Unnamed(io.BufferedReader):
    """A file whose ending cannot mislead: browsers unpack a .gz and keep its name."""

    name = ""


def _encoding(block: bytes, reading: options.Reading) -> str:
    """The encoding of the text from the line of its first byte beyond ASCII."""
    start = int((np.frombuffer(block, np.uint8) > 127).argmax())
    sample = block[max(block.rfind(b"\n", 0, start) + 1, start - 500) :][:_SAMPLE_BYTES]
    found = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    is_unicode = codecs.lookup(found or "utf-8").name.startswith("utf")
    if not is_unicode:
        text = sample.decode(errors="replace")
        if len(text) - len(text.encode("ascii", "ignore")) >= 2 * text.count("\ufffd"):
            raise reading.error(
                "this is UTF-8 with a damaged character, or a mix of encodings, near "
                f"{errors.quote(text[max(text.find(chr(0xFFFD)) - 30, 0) :])}; correct that, or "
                f"pass {reading.flag('encoding')}."
            )
    if reading.usual.encoding and not (found and is_unicode):
        return reading.usual.encoding
    return found or "utf-8"


def blocks(file: io.BufferedReader, reading: options.Reading) -> Iterator[bytes]:
    """Yields UTF-8 blocks that end at a line's end, with every line end a line feed."""
    decoder, rest = None, b""
    while block := file.read(_BLOCK_BYTES) + file.readline(MAX_LINE_BYTES + 1):
        # ASCII reads the same in every encoding that is detected, so the first other byte decides.
        if decoder is None and (reading.options.encoding or not block.isascii()):
            encoding = codecs.lookup(reading.options.encoding or _encoding(block, reading)).name
            reading.encoding = None if encoding.startswith("utf-8") else encoding
            decoder = codecs.getincrementaldecoder(reading.encoding or "utf-8-sig")()
        try:
            block = rest + (decoder.decode(block).encode() if decoder else block)
        except UnicodeError as error:
            raise reading.error(
                f"a character is damaged, or the text is not all {reading.encoding or 'UTF-8'} "
                f"({error}); correct it, or pass {reading.flag('encoding')}."
            ) from error
        if reading.encoding and not reading.decoded:
            reading.decoded = _beyond_ascii(block)
        end = (block.rfind(b"\n") + 1) or (block.rfind(b"\r", 0, -1) + 1) or len(block)
        block, rest = block[:end], block[end:]
        yield _line_feeds(block)
    if rest:
        yield _line_feeds(rest)


def _beyond_ascii(block: bytes) -> str:
    """The first word that is not plain ASCII, if there is one."""
    found = re.search(rb"[A-Za-z]{0,15}[\x80-\xff][A-Za-z \x80-\xff]{0,30}", block)
    return found[0].decode(errors="ignore") if found else ""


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
