"""What a file holds and how it was read, before anyone trains on it."""

from typing import Any

import numpy as np

from r3_keras.data import repeats, splits
from r3_keras.data.facts import Json
from r3_keras.reading import account, catalogues, options, reader, shop_columns, sources


def inspect(
    source: sources.Source, *, items: sources.Source | None = None, **settings: Any
) -> Json:
    """Describes a source in JSON values. Counts are taken before repeats are merged."""
    reviews, readings = reader.read_with_account(source, options.Options(**settings))
    times = reviews.times[~np.isnan(reviews.times)]
    merged = splits.one_per_pair(reviews)
    last = splits.last_rows(merged)
    tied = (np.diff(repeats.days(merged), prepend=0) == 0) & ~np.isnan(merged.times)
    rated = reviews.rated().ratings
    facts = {
        "columns": {role: name for r in readings for role, name in r.columns.items()},
        "unused_columns": sorted(account.unused(readings)),
        "encodings": {r.name: r.encoding for r in readings if r.encoding},
        "rows": len(reviews),
        "skipped_rows": dict(account.skipped(readings)),
        "users": len(reviews.users),
        "items": len(reviews.items),
        "mean_rating": float(f"{rated.mean():.12g}") if len(rated) else None,
        "rows_with_rating": len(rated),
        "rows_with_text": int(np.count_nonzero(reviews.text_hashes)),
        "first_time": int(times.min() // 1) if len(times) else None,
        "last_time": int(times.max() // 1) if len(times) else None,
        "orders": None if reviews.orders is None else len(np.setdiff1d(reviews.orders, 0)),
        "rows_by_visitors": sum(reading.visitors for reading in readings),
        "kinds": shop_columns.kinds_found(readings),
        "histogram": _histogram(rated),
        "density": len(merged) / (len(reviews.users) * len(reviews.items)),
        "leaks": {
            "repeated_pairs": len(reviews) - len(merged),
            "copies_under_other_items": int((~repeats.one_of_copies(merged)).sum()),
            "users_with_a_same_day_tie": int((last & tied).sum()),
        },
    }
    if items is not None:
        catalogue = catalogues.read(items, options.Options(**settings), reviews)
        joined = catalogues.require_join(catalogue, reviews.items)
        facts["catalogue"] = {
            "id_column": catalogue.id_column,
            "items": len(catalogue.items),
            "joined": joined,
            "new": len(catalogue.items) - joined,
            "columns": {field.name: field.kind for field in catalogue.fields},
        }
    return facts


def _histogram(ratings: np.ndarray) -> dict[str, int]:
    values, counts = np.unique(ratings, return_counts=True)
    if len(values) <= 20:
        return {f"{value:g}": int(count) for value, count in zip(values, counts, strict=True)}
    counts, edges = np.histogram(ratings, 10)
    return {f"{edges[at]:g} to {edges[at + 1]:g}": int(count) for at, count in enumerate(counts)}
