"""CSV, a whole column at a time, in which IDs stay verbatim unless a spreadsheet would run them."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from r3_keras.numerics.arrays import Array

# A spreadsheet runs a cell that starts with =, or with + - @ and holds more than a name.
_FORMULA = r"^\s*=|^\s*[-+@].*[^\pL\pN_.\-]"
_NEEDS_CARE = r'^[\s=+@-]|[",\n\r]'


def cells(text: pa.Array) -> pa.Array:
    """Strings as CSV cells: verbatim, but for quoting and an apostrophe before a formula."""
    special = pc.match_substring_regex(text, _NEEDS_CARE)
    odd = text.filter(special)
    if not len(odd):
        return text
    is_number = pc.match_substring_regex(odd, r"^[-+]\d+(\.\d+)?$")
    is_formula = pc.and_not(pc.match_substring_regex(odd, "(?s)" + _FORMULA), is_number)
    odd = pc.if_else(is_formula, pc.binary_join_element_wise("'", odd, ""), odd)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(odd, '"', '""'), '"', "")
    odd = pc.if_else(pc.match_substring_regex(odd, r'[",\n\r]'), quoted, odd)
    return pc.replace_with_mask(text, special, odd)


def lines(columns: Sequence[pa.Array | Array]) -> pa.Buffer:
    """Rows of CSV, from columns of finished cells, numbers or booleans."""
    texts = [pa.array(column) for column in columns]
    texts = [
        (c.cast(pa.float32()) if pa.types.is_floating(c.type) else c).cast(pa.string())
        for c in texts
    ]
    rows = pc.binary_join_element_wise(pc.binary_join_element_wise(*texts, ","), "", "\n")
    return rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py() or 0]


def write(file: BinaryIO, header: str, blocks: Iterable[pa.Buffer]) -> None:
    """Writes blocks from `lines`. The header waits for the first, in case that fails."""
    start = (header + "\n").encode()
    for block in blocks:
        file.write(start)
        file.write(block)
        start = b""
    file.write(start)
    file.flush()
