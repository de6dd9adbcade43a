"""Kinds of event, and how each is used."""

import re
import unicodedata

import numpy as np

USES = ("purchase", "cart", "view", "return", "removal", "dislike", "ignore")
PURCHASE, CART, VIEW, RETURN, REMOVAL, DISLIKE, IGNORE = range(len(USES))
# How far each shows that the user wants the item. Each step towards paying counts double.
STRENGTHS = np.array([1, 0.5, 0.25, 0, 0, 0, 0], np.float32)

# The first of these that is among a name's words decides, so "remove from cart" is a removal.
_WORDS = {
    "dislike": r"disliked?|thumbs? ?down|down ?vote|not interested|hide|hidden|skip(ped)?",
    "removal": r"remove(d|fromcart)?|removal|deleted?|un(like|favou?rite|save)d?",
    "return": r"return(ed)?|refund(ed)?|cancel(l?ed|lation)?|void(ed)?|chargeback|failed",
    "ignore": r"impression|view item list|view promotion|shown",
    "view": r"view(ed)?|click(ed)?",
    "cart": r"(addto)?cart|basket|(wish|watch) ?list|fav(ou?rited?)?|liked?|saved?|bookmark|"
    r"checkout",
    "purchase": r"purchased?|buy|bought|order(ed)?|transaction|sale|paid|watch(ed)?|rate|rating|"
    r"review",
}


def use_of(name: str, *, is_status: bool = False) -> str:
    """How a kind of this name is used. One that is not known counts as a view.

    A status describes its own order. So a cancelled one undoes no other row, and any other is a
    purchase. A row with no kind is a purchase too.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name[:200]))
    words = re.sub(r"[\W_]+", " ", spaced).lower()
    found = (use for use, pattern in _WORDS.items() if re.search(rf"\b({pattern})\b", words))
    use = next(found, "view" if name else "purchase")
    if is_status:
        return "ignore" if use == "return" and "partial" not in words else "purchase"
    return use
