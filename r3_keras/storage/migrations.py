"""The parts of an older model folder, in the current format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays

Parts = dict[str, Mapping[str, Array]]


def to_current(info: dict[str, Any], parts: Parts) -> tuple[dict[str, Any], Parts]:
    """Migrates a model's information, and the parts that are present."""
    if info["format_version"] == 1:
        settings = info.get("settings", {})
        parts["serving"] = _serving_from_1(dict(parts["serving"]))
        if "history" in parts:
            parts["history"] = _history_from_1(dict(parts["history"]), settings)
        if settings.get("solves"):  # Then every regulariser is a prior.
            kinds = [part["kind"] for part in settings["regularizers"] if isinstance(part, dict)]
            ours = ("ActivityPrior", "CoRatingPrior", "TextPrior")
            info["custom_priors"] = [kind for kind in kinds if kind not in ours] or None
    return info, parts


def _serving_from_1(stored: Arrays) -> Arrays:
    """Version 1 padded every ID to the longest."""
    for side in ("users", "items"):
        stored[side] = arrays.join_bytes(stored[side])
    return stored


def _history_from_1(stored: Arrays, settings: dict[str, Any]) -> Arrays:
    """Version 1 centred the vectors before the head, and then shifted the offsets."""
    for side in ("user", "item") if "dot_scale" in stored else ():
        factors = stored[f"{side}.centre"][1:] * (stored["dot_scale"] if side == "user" else 1)
        offset = -stored.pop(f"{side}.shift") / stored["moments"][1]
        stored[f"{side}.centre"] = np.append(offset, factors)
    if user_noise := (settings.get("solves") or {}).get("user_noise"):
        stored["user_noise"] = np.array(user_noise)
    for part in settings.get("regularizers", ()):
        if isinstance(part, dict) and part["kind"] == "TextPrior":
            stored["text_damping"] = np.array(part["damping"])
    return stored
