"""`R3`, and its two presets: the paper's model and R3+."""

import dataclasses
from typing import Any

from r3_keras import errors
from r3_keras.data.prior_features import Prior
from r3_keras.paper.method import Paper
from r3_keras.paper.variants.method import Variant
from r3_keras.ratings.method import PRIORS, Plus

RatingSettings = Paper | Plus


class R3(Variant):
    __doc__ = Variant.__doc__

    @staticmethod
    def paper(**changes: Any) -> Paper:
        """Exactly the model of the paper's section 3, with `vectors` for its review head.

        `offsets=True` adds those of its Eq. 1. That, or any change beyond the paper, gives an `R3`.
        """
        from r3_keras.paper import review_head  # It loads Keras.

        if "regularizers" not in changes:
            vectors = changes.pop("vectors", "train")
            changes["regularizers"] = [review_head.ReviewHead(vectors=vectors)]
        settings = errors.made(R3, "The paper's model", changes)
        papers = {field.name: getattr(settings, field.name) for field in dataclasses.fields(Paper)}
        is_exact = settings == R3(**papers) and not settings.priors
        return Paper(**papers) if is_exact else settings

    @staticmethod
    def plus(**changes: Any) -> Plus | R3:
        """R3+, the default. Another scorer, a head or `solves=None` gives an `R3` like it."""
        settings = {"scorer": "dot", "offsets": True, "regularizers": PRIORS, **changes}
        has_head = not all(isinstance(part, Prior) for part in settings["regularizers"])
        is_solvable = settings["scorer"] == "dot" and settings["offsets"] and not has_head
        if is_solvable and settings.get("solves", True):
            del settings["scorer"], settings["offsets"]
            return errors.made(Plus, "R3+", settings)
        used = {n: value for n, value in settings.items() if value or n not in ("solves", "habits")}
        return errors.made(R3, "R3+ by Adam", {"link": True} | used)
