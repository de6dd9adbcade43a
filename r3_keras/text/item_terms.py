"""A catalogue's fields as weighted terms: words, categories, and ranges of numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from r3_keras.data import catalogue as catalogue_module
from r3_keras.data import item_features
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array
from r3_keras.text import tokens

# Each term has a trained vector, and each of an item's terms costs time in every step.
_MOST_TERMS, _TERMS_AN_ITEM = 50_000, 40
# A number falls in one of 4 ranges and one of 16, so that near values share a term.
_QUANTILES, _COARSER = np.linspace(0, 1, 17)[1:-1], 4


def _terms(field: catalogue_module.Field, edges: Array) -> tuple[Array, pa.Array]:
    """(Item row, term) of every occurrence of a term in a field."""
    if field.kind == "number":
        assert field.numbers is not None
        rows = np.flatnonzero(~np.isnan(field.numbers))
        ranges = np.searchsorted(edges, field.numbers[rows])
        return np.tile(rows, 2), pa.array(np.append(ranges, -1 - ranges // _COARSER)).cast("string")
    cells = pa.array(field.strings(), pa.string())
    if field.kind == "text":
        words, places, lengths = tokens.split(cells)
        return np.repeat(np.arange(len(cells)), lengths), words.take(places)
    values = pc.split_pattern(pc.utf8_lower(cells), catalogue_module.SEPARATOR)
    terms = pc.utf8_trim_whitespace(pc.replace_substring(values.flatten(), "\n", " "))
    is_there = pc.not_equal(terms, "")
    return pc.list_parent_indices(values).filter(is_there).to_numpy(), terms.filter(is_there)


def _used(
    catalogue: catalogue_module.Catalogue, kinds: tuple[str, ...]
) -> list[catalogue_module.Field]:
    return [field for field in catalogue.fields if field.kind in kinds]


def _occurrences(
    catalogue: catalogue_module.Catalogue, edges: Array
) -> list[tuple[Array, pa.Array]]:
    """`_terms` of each field that has any, each marked with its field's number."""
    used = _used(catalogue, ("text", "category", "number"))
    found = (_terms(field, own) for field, own in zip(used, edges, strict=False))
    return [
        (rows, pc.binary_join_element_wise(str(at), terms, ":"))
        for at, (rows, terms) in enumerate(found)
    ]


def fit(catalogue: catalogue_module.Catalogue) -> catalogue_module.Encoding:
    """Keeps the commonest terms. One that a single item has may yet be shared by a new item."""
    used = _used(catalogue, ("text", "category", "number"))
    edges = np.zeros((len(used), len(_QUANTILES)))
    for own, field in zip(edges, used, strict=True):
        own[:] = 0 if field.numbers is None else np.nanquantile(field.numbers, _QUANTILES)
    pairs = [pa.table({"row": r.astype(int), "term": t}) for r, t in _occurrences(catalogue, edges)]
    terms, shares = [], np.empty(0)
    if pairs:
        counts = pa.concat_tables(pairs).group_by("term").aggregate([("row", "count_distinct")])
        counts = counts.sort_by([("row_count_distinct", "descending"), ("term", "ascending")])
        terms = counts["term"][:_MOST_TERMS].to_pylist()
        shares = counts["row_count_distinct"][:_MOST_TERMS].to_numpy() / len(catalogue.items)
    vectors = _vectors(catalogue)
    centre = np.nansum(vectors, axis=0) / np.maximum((~np.isnan(vectors)).sum(axis=0), 1)
    return catalogue_module.Encoding(
        "\n".join(terms), (1 - np.log(shares)).astype(np.float32), edges, centre
    )


def encode(catalogue: catalogue_module.Catalogue) -> item_features.ItemFeatures:
    """Gives each field an equal weight, and keeps each item's weightiest terms."""
    if (encoding := catalogue.encoding) is None:
        return item_features.ItemFeatures.none(len(catalogue.items))
    vocabulary = pa.array(
        encoding.vocabulary.split("\n") if encoding.vocabulary else [], pa.string()
    )
    total = sparse.csr_array((len(catalogue.items), len(vocabulary)), dtype=np.float32)
    for rows, terms in _occurrences(catalogue, encoding.edges):
        places = pc.index_in(terms, vocabulary).fill_null(-1).to_numpy()
        cells = rows[places >= 0], places[places >= 0]
        counts = sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), total.shape)
        counts.data = (1 + np.log(counts.data)) * encoding.idf[counts.indices]
        total += item_features.unit_rows(counts)
    lengths = np.diff(total.indptr)
    order = np.lexsort([-total.data, np.repeat(np.arange(len(lengths)), lengths)])
    total.data[order[arrays.places_in_runs(lengths) >= _TERMS_AN_ITEM]] = 0
    total.eliminate_zeros()
    own = np.nan_to_num(_vectors(catalogue)[:, : len(encoding.centre)] - encoding.centre)
    used = _used(catalogue, ("text", "category", "number"))
    of_categories = [str(at) for at, field in enumerate(used) if field.kind == "category"]
    field_numbers = pc.list_element(pc.split_pattern(vocabulary, ":", max_splits=1), 0)
    is_category = np.isin(field_numbers.to_pylist(), of_categories)
    return item_features.ItemFeatures(
        item_features.unit_rows(total), arrays.unit_rows(own), is_category
    )


def _vectors(catalogue: catalogue_module.Catalogue) -> Array:
    columns = [
        field.numbers for field in _used(catalogue, ("vector",)) if field.numbers is not None
    ]
    return np.hstack([np.zeros((len(catalogue.items), 0), np.float32), *columns])
