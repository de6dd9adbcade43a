"""The Amazon 2018 categories (Ni, Li and McAuley, 2019), and where their files are."""

import dataclasses
import os
import pathlib

from r3_keras import errors
from r3_keras.storage import files

BASE_URL = "https://mcauleylab.ucsd.edu/public_datasets/data"
_NAMES = """AMAZON_FASHION All_Beauty Appliances Arts_Crafts_and_Sewing Automotive Books
CDs_and_Vinyl Cell_Phones_and_Accessories
Clothing_Shoes_and_Jewelry Digital_Music Electronics Gift_Cards
Grocery_and_Gourmet_Food Home_and_Kitchen Industrial_and_Scientific Kindle_Store Luxury_Beauty
Magazine_Subscriptions Movies_and_TV Musical_Instruments Office_Products Patio_Lawn_and_Garden
Pet_Supplies Prime_Pantry Software Sports_and_Outdoors Tools_and_Home_Improvement Toys_and_Games
Video_Games"""
CATEGORIES = {name.lower(): name for name in _NAMES.split()}
SOURCES = ("5-core", "full")
# The publisher's row counts: 5-core, full.
_ROWS = {
    "video_games": (497_577, 2_565_349),
    "movies_and_tv": (3_410_019, 8_765_568),
    "electronics": (6_739_590, 20_994_353),
}


@dataclasses.dataclass(frozen=True)
class Download:
    """A category's 5-core or full file. `base_url` defaults to `R3_AMAZON_URL` or `BASE_URL`."""

    category: str
    source: str = "5-core"
    base_url: str | None = dataclasses.field(default=None, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "category", "_".join(self.category.lower().split()))
        errors.one_of(CATEGORIES, category=self.category)
        errors.one_of(SOURCES, source=self.source)

    @property
    def path(self) -> pathlib.Path:
        """Where the file is kept, or placed by hand."""
        ending = "_5" if self.source == "5-core" else ""
        return files.cache() / "amazon" / f"{CATEGORIES[self.category]}{ending}.json.gz"

    @property
    def url(self) -> str:
        """Where the file is published."""
        base = self.base_url or os.environ.get("R3_AMAZON_URL") or BASE_URL
        folder = "categoryFilesSmall" if self.source == "5-core" else "categoryFiles"
        return f"{base.rstrip('/')}/amazon_v2/{folder}/{self.path.name}"

    @property
    def published_rows(self) -> int | None:
        """How many rows the publisher says that it has, where we know."""
        return _ROWS[self.category][SOURCES.index(self.source)] if self.category in _ROWS else None
