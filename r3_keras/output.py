"""Tables for people and for programs. Users' text stays text in every format."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from r3_keras.arrays import Array
from r3_keras.data import ids

# A spreadsheet runs a cell that starts with =, or with + - @ and holds more than a name.
_FORMULA = r"^\s*=|^\s*[-+@].*[^\pL\pN_.\-]"
_NEEDS_CARE = r'^[\s=+@-]|[",\n\r]'
_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}"}
_LATEX |= {
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_LATEX |= {"±": r"$\pm$", "×": r"$\times$", "µ": r"$\mu$", "[": "{[}", "]": "{]}", "*": "{*}"}


def csv_cells(text: pa.Array) -> pa.Array:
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


def strings_of(index: ids.IdIndex) -> pa.Array:
    """An index's IDs as Arrow strings."""
    return pa.array(index.encoded).cast(pa.string())


def csv_lines(columns: Sequence[pa.Array | Array]) -> pa.Buffer:
    """Rows of CSV, from columns of finished cells, numbers or booleans."""
    cells = [pa.array(column) for column in columns]
    cells = [
        (c.cast(pa.float32()) if pa.types.is_floating(c.type) else c).cast(pa.string())
        for c in cells
    ]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, ","), "", "\n")
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py() or 0]


def write_csv(file: BinaryIO, header: str, blocks: Any) -> None:
    """Writes blocks from `csv_lines`. The header waits for the first, in case that fails."""
    start = (header + "\n").encode()
    for block in blocks:
        file.write(start)
        file.write(block)
        start = b""
    file.write(start)
    file.flush()


def printable(text: str) -> str:
    """Text for a terminal, with control characters as spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", text)


@dataclasses.dataclass(frozen=True)
class Table:
    """A titled table of strings, with notes below it."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def text(self) -> str:
        """For a terminal."""
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = [
            "  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)).rstrip() for row in rows
        ]
        return (
            "\n".join([printable(self.title), "", *lines, "", *map(printable, self.notes)]).rstrip()
            + "\n"
        )

    def markdown(self) -> str:
        """As GitHub-flavoured Markdown."""

        def escape(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable(text))

        rows = [list(map(escape, row)) for row in (self.header, *self.rows)]
        rows.insert(1, ["---"] * len(self.header))
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([f"**{escape(self.title)}**", table, *map(escape, self.notes)]) + "\n"

    def latex(self) -> str:
        """As a LaTeX table that needs no package."""

        def escape(text: str) -> str:
            return "".join(_LATEX.get(character, character) for character in printable(text))

        head, *body = (" & ".join(map(escape, row)) + r" \\" for row in (self.header, *self.rows))
        caption = escape(" ".join([self.title + ".", *self.notes]))
        lines = [
            r"\begin{table}",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
        ]
        lines += [r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}"]
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        """The cells alone."""
        columns = [csv_cells(pa.array(c)) for c in zip(self.header, *self.rows, strict=True)]
        return csv_lines(columns).to_pybytes().decode()
