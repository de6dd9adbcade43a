"""Small tables for a terminal, Markdown, LaTeX and CSV."""

import dataclasses
import re
from collections.abc import Callable, Sequence

import pyarrow as pa
import tabulate

from r3_keras.storage import csv_text

_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}"}
_LATEX |= {
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_LATEX |= {"±": r"$\pm$", "×": r"$\times$", "µ": r"$\mu$", "[": "{[}", "]": "{]}", "*": "{*}"}


def printable(text: str) -> str:
    """Text for a terminal, with control characters as spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", text)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable(text))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in printable(text))


@dataclasses.dataclass(frozen=True)
class Table:
    """A titled table of strings, with notes below it, and then what it was measured on."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    device: str = ""

    def _laid_out(self, style: str, escape: Callable[[str], str]) -> str:
        header, *rows = ([escape(cell) for cell in row] for row in (self.header, *self.rows))
        return tabulate.tabulate(rows, header, style, disable_numparse=True)

    def text(self) -> str:
        """For a terminal."""
        table = self._laid_out("simple", printable)
        lines = [printable(self.title), "", table, "", *map(printable, [*self.notes, self.device])]
        return "\n".join(lines).rstrip() + "\n"

    def markdown(self) -> str:
        """As GitHub-flavoured Markdown."""
        parts = [f"**{_markdown(self.title)}**", self._laid_out("github", _markdown)]
        return "\n\n".join([*parts, *map(_markdown, [*self.notes, self.device])]).rstrip() + "\n"

    def latex(self, label: str) -> str:
        """As a LaTeX table that needs no package. LaTeX numbers it, and the device is a comment."""
        title = re.sub(r"^Table \d+: (.)", lambda found: found[1].upper(), self.title)
        caption, label = (
            _latex(" ".join([title + ".", *self.notes])),
            re.sub(r"[^A-Za-z0-9]+", "-", label),
        )
        lines = [r"\begin{table}", rf"\caption{{{caption}}}", rf"\label{{tab:{label}}}"]
        lines += [self._laid_out("latex_raw", _latex), r"\end{table}", ""]
        return "\n".join([f"% {printable(self.device)}"] * bool(self.device) + lines)

    def csv(self) -> str:
        """The cells alone."""
        columns = [csv_text.cells(pa.array(c)) for c in zip(self.header, *self.rows, strict=True)]
        return csv_text.lines(columns).to_pybytes().decode()
