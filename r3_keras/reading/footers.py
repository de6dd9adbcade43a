"""Rows below a table that are no part of it: totals, and the end of a Markdown block."""

import re

import numpy as np
import pyarrow.compute as pc

from r3_keras.numerics.arrays import Array
from r3_keras.reading import cells, options

_LABEL = re.compile(
    r"(?i)((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt(summe)?|"
    r"итого|合計|合计|总计):?|```"
)
_SUM = re.compile(r"\W*|([A-Z]{0,3}\W{1,2})?\d[\d.,' ]*(\W{1,2}|\s\w{1,3})?")
_MOST_ROWS = 3


def marked(batch: options.Batch) -> Array:
    """Marks the last rows that hold such a label, and nothing else but sums.

    Something that is really called "Total" has other rows too, or words in its other cells.
    """
    found = np.zeros(len(batch.numbers), bool)
    roles = [role for role in batch.cells if not role.startswith("text")]
    for at in range(len(found))[-_MOST_ROWS:]:
        row = {role: batch.cells[role][at] for role in roles}
        texts = {role: str(cell).strip()[:50] for role, cell in row.items() if cell.is_valid}
        others = [role for role, text in texts.items() if not _SUM.fullmatch(text) or text == "```"]
        if len(others) == 1 and _LABEL.fullmatch(label := texts[others[0]]):
            # A catalogue's label stands first: further on it is a title, or a brand.
            is_placed = not others[0].startswith("field") or others[0] == next(
                role for role, text in texts.items() if text
            )
            rows = pc.sum(pc.equal(cells.strings(batch.cells[others[0]]), label)).as_py()
            found[at] = is_placed and rows == 1
    return found
