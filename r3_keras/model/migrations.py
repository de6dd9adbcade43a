"""Older model folders, brought to the current format one version at a time.

This is the only file that knows their arrays' names.
"""

import dataclasses
import re

import numpy as np

from r3_keras.data import times
from r3_keras.data.facts import Json
from r3_keras.lists import query
from r3_keras.lists.neighbours import Neighbours
from r3_keras.model import old_blend
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Arrays
from r3_keras.storage import folder

# For each archive of version 2, a pattern for each name, and its name in version 3. An array that
# matches none is converted by code below, or was never read.
_NAMES_FROM_2 = {
    "serving": {
        r"users|items": r"\g<0>",
        r"scale|mean|user_table|item_table|link|spreads\..+": r"ratings.tables.\g<0>",
    },
    "unfolded": {
        r"users|items": r"\g<0>",
        r"scale|user_vectors|item_vectors": r"unfolded.\g<0>",
        r"keras": "unfolded.scoring",
    },
    "history": {
        r"item_rows|ratings|times": r"history.events.\g<0>",
        r"noise|dot_scale|habit_centres|field_map|user_noise|text_damping": r"ratings.solver.\g<0>",
        r"weights": "ratings.solver.user_weights",
        r"(user|item)\.(vectors|variance|gains|centre|spread_gains)": r"ratings.solver.\g<0>",
        r"(user|item)\.damped": r"ratings.solver.\1.damped_offsets",
        r"(user|item)\.pull": r"ratings.solver.\1.text_sums",
        r"(user|item)\.texts": r"ratings.solver.\1.text_counts",
        r"(user|item)\.described": r"ratings.solver.\1.field_priors",
        r"(user|item)\.anchors": r"ratings.solver.\1.base_priors",
        r"(user|item)\.trained": r"ratings.solver.\1.is_trained",
    },
    "lists": {
        r"vectors|half_lives|counts|(followers|lookalikes)\..+": r"lists.tables.\g<0>",
        r"query\.gate|window\.(slots|is_sequence)": r"lists.tables.\g<0>",
        r"least_counts": "lists.tables.median_counts",
        r"is_young": "lists.tables.is_cold",
        r"is_favoured": "lists.tables.is_promoted",
        r"query\.slots": "lists.tables.query.slot_logits",
        r"query\.gaps": "lists.tables.query.age_logits",
        r"query\.hidden": "lists.tables.query.hidden_kernel",
        r"query\.away": "lists.tables.query.hidden_bias_by_age",
        r"query\.out": "lists.tables.query.output_kernel",
        r"query\.gate_shifts": "lists.tables.query.gate_by_age",
        r"state\.(term_vectors|vector_map)": r"lists.embedding.\1",
        r"state\.lengths": "lists.embedding.norms",
        r"state\.term_worth": "lists.embedding.term_weights",
        r"state\.pull": "lists.embedding.text_sums",
    },
    "catalogue": {
        r"field(\d+\..+)": r"catalogue.fields.\1",
        r"encoder\.(.+)": r"catalogue.encoding.\1",
    },
    "text": {
        r"prior\.(vocabulary|idf)": r"ratings.text.\1",
        r"lists\.(vocabulary|idf|words|centre)": r"lists.text.text_map.\1",
        r"lists\.length": "lists.text.norm",
        r"attention\.items": "attention.item_vectors",
        r"(keywords|attention)\..+": r"\g<0>",
        r"topics": "topics.lines",
    },
}


def to_current(stored: folder.Stored) -> folder.Stored:
    """The same model in format `folder.VERSION`."""
    if stored.version == 1:
        stored = _from_1(stored)
    if stored.version == 2:
        stored = _from_2(stored)
    return stored


def _from_1(stored: folder.Stored) -> folder.Stored:
    info, settings = dict(stored.info), stored.info.get("settings", {})
    archives = {name: dict(archive) for name, archive in stored.archives.items()}
    for side in ("users", "items"):  # Version 1 padded every ID to the longest.
        archives["serving"][side] = arrays.join_bytes(archives["serving"][side])
    if "history" in archives:
        _solver_from_1(archives["history"], settings)
    if settings.get("solves"):  # Then every regulariser is a prior.
        kinds = [part["kind"] for part in settings["regularizers"] if isinstance(part, dict)]
        ours = ("ActivityPrior", "CoRatingPrior", "TextPrior")
        info["custom_priors"] = [kind for kind in kinds if kind not in ours] or None
    return dataclasses.replace(stored, version=2, info=info, archives=archives)


def _solver_from_1(history: Arrays, settings: Json) -> None:
    """Version 1 centred the vectors before the calibration, and then shifted the offsets."""
    for side in ("user", "item") if "dot_scale" in history else ():
        factors = history[f"{side}.centre"][1:] * (history["dot_scale"] if side == "user" else 1)
        offset = -history.pop(f"{side}.shift") / history["moments"][1]
        history[f"{side}.centre"] = np.append(offset, factors)
    if "noise" not in history:
        return
    if user_noise := (settings.get("solves") or {}).get("user_noise"):
        history["user_noise"] = np.array(user_noise)
    for part in settings.get("regularizers", ()):
        if isinstance(part, dict) and part["kind"] == "TextPrior":
            history["text_damping"] = np.array(part["damping"])


def _from_2(stored: folder.Stored) -> folder.Stored:
    old = {name: dict(archive) for name, archive in stored.archives.items()}
    new = {}
    for name, archive in old.items():
        new[name] = _renamed(archive, _NAMES_FROM_2["unfolded" if "keras" in archive else name])
    new["serving"] |= _standardisation_from_2(old["serving"], "unfolded")
    if "history" in old:
        new["history"] |= _log_from_2(old["history"])
        new["history"] |= _standardisation_from_2(old["history"], "ratings.solver")
    if "lists" in old:
        new["lists"] |= arrays.prefixed("lists.tables.window", _window_from_2(old["lists"]))
        new["lists"] |= arrays.prefixed("lists.tables", _scoring_from_2(old["lists"], stored.info))
        new["lists"]["lists.embedding.uses_text"] = np.array(stored.info["lists"]["uses_text"])
    if "text" in old:
        new["text"] |= _text_prior_from_2(old["text"])
    return folder.Stored(3, stored.info, _schema_from_2(old), new)


def _renamed(archive: Arrays, names: dict[str, str]) -> Arrays:
    renamed = {}
    for name, array in archive.items():
        for pattern, replacement in names.items():
            if match := re.fullmatch(pattern, name):
                renamed[match.expand(replacement)] = array
                break
    return renamed


def _standardisation_from_2(archive: Arrays, owner: str) -> Arrays:
    named = dict(zip(("mean", "std"), archive.get("moments", ()), strict=False))
    return arrays.prefixed(f"{owner}.standardisation", named)


def _log_from_2(history: Arrays) -> Arrays:
    """Version 2 kept the latest row of each pair alone."""
    counts = history["user_counts"]
    return {
        "history.events.user_rows": np.repeat(np.arange(len(counts), dtype=np.int32), counts),
        "history.events.is_latest": np.ones(counts.sum(), bool),
        "history.is_ordered": np.array(True),  # Its lists learnt rows of one time as a sequence.
    }


def _window_from_2(lists: Arrays) -> Arrays:
    """Version 2 marked rows with no times by a newest time of NaN."""
    lowest, liked = lists["window.liking"]
    window = {"lowest_rating": lowest, "liked_rating": liked, "has_large_baskets": np.array(False)}
    if not np.isnan(newest := lists["window.newest"]):
        window["clock.newest"], window["clock.min_age"] = newest, lists["window.shortest_gap"]
        window["clock.now"] = np.fmin(lists["window.present"], newest)
    return window


def _scoring_from_2(lists: Arrays, info: Json) -> Arrays:
    """Version 2 scored every item by a blend, and hid each user's own."""
    reranker = old_blend.as_reranker(lists["blend"], has_clock=not np.isnan(lists["window.newest"]))
    # It took its bonus down where over a tenth as many items were promoted as had rows.
    crowding = max(10 * lists["is_favoured"].sum() / max((~lists["is_young"]).sum(), 1), 1)
    bonus, items = lists["young_bonus"], len(lists["vectors"])
    scoring = arrays.prefixed("reranker", vars(reranker)) | {
        "repeat_rates": np.zeros(items, np.float32),
        "basket_sizes": np.zeros(items, np.float32),
        **arrays.prefixed("successors", vars(Neighbours.none(items))),
        **arrays.prefixed("complements", vars(Neighbours.none(items))),
        "is_new": lists["is_favoured"],
        "lists_again": np.array(False),
        "bonuses": np.full(2, bonus - np.log(crowding) if bonus else 0.0),
    }
    if not info["lists"]["is_personal"]:  # The network must then propose the popular items.
        scoring["query.gate"] = query.POPULARITY_GATE
        scoring["query.gate_by_age"] = np.zeros_like(lists["query.gate_shifts"])
    return scoring


def _text_prior_from_2(text: Arrays) -> Arrays:
    """Version 2 had a map for each side that the prior regularised."""
    joined = {}
    for name in ("words", "centre"):
        user, item = (text.get(f"prior.{side}.{name}") for side in ("user", "item"))
        if present := [half for half in (user, item) if half is not None]:
            halves = [np.zeros_like(present[0]) if half is None else half for half in (user, item)]
            joined[f"ratings.text.{name}"] = np.hstack(halves)
    return joined


def _schema_from_2(old: dict[str, Arrays]) -> Json:
    """What the arrays show of how the export was read. Small times were left as they came."""
    stored_times = old.get("history", {}).get("times", np.empty(0))
    stored_times = stored_times[~np.isnan(stored_times)]
    are_counts = len(stored_times) and abs(np.median(stored_times)) < times.MIN_UNIX
    return {
        "time_unit": times.COUNT if are_counts else None,
        "scale": old["serving"].get("scale"),
        "ordered": bool(old.get("lists", {}).get("state.is_ordered", False)),
    }
