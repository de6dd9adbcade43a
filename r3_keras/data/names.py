"""What a column's name says."""

import functools
import re
import unicodedata


@functools.lru_cache(4096)
def plain(name: str) -> str:
    """A name without its case, its punctuation, RecBole's type or MongoDB's wrappers."""
    name = re.sub(r"\.\$\w+", "", without_type(name[:200]))
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def without_type(name: str) -> str:
    """A name less the type that RecBole writes after it."""
    return re.sub(r":(token|float)(_seq)?$", "", name)


def is_title(name: str) -> bool:
    """Whether a catalogue's column of this name says what an item is called."""
    return bool(re.fullmatch("(product|item|movie|book|lineitem)?(title|name)", plain(name)))


def is_price(name: str) -> bool:
    """Whether a column of this name holds money."""
    return bool(
        re.search("price|cost|preis|prix|precio|pre[çc]o|cena|цена|価格|价格|가격", plain(name))
    )
