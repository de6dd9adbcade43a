"""`R3`: the settings of any network that Adam trains, and the two presets."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from r3_keras import errors
from r3_keras.data import datasets
from r3_keras.paper import method as paper_method
from r3_keras.ratings import method as ratings_method
from r3_keras.ratings import priors

if TYPE_CHECKING:  # Keras is loaded only for a fit.
    from r3_keras.paper.variants import network as network_module


@dataclasses.dataclass(frozen=True, kw_only=True)
class R3(paper_method.Paper):
    """The paper's settings, and those of its extensions. Start from `R3.plus()` or `R3.paper()`.

    Attributes:
        regularizers: Priors such as `TextPrior`, and heads such as `ReviewHead`.
        scorer: "outer" (the paper's), "dot", "mlp" or a subclass of `Scorer`.
        offsets: Adds an explicit offset for each user and item.
        link: Passes the score through a learned rising function.
        offset_l2: Like `l2`, for the offsets; 4 by default.
        prior_l2: The same for the priors' maps; 1,000 by default.
    """

    scorer: Any = "outer"
    offsets: bool = False
    link: bool = False
    offset_l2: float | None = None
    prior_l2: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        errors.at_least(0.0, offset_l2=self.offset_l2, prior_l2=self.prior_l2)
        if not isinstance(self.scorer, type):
            errors.one_of(("outer", "dot", "mlp"), scorer=self.scorer)
        if self.offset_l2 is not None and not self.offsets:
            raise errors.InputError("offset_l2 has no effect without offsets; drop it.")
        if self.prior_l2 is not None and self.heads == self.regularizers:
            raise errors.InputError("prior_l2 has no effect without a prior; drop it.")

    @property
    def heads(self) -> tuple[Any, ...]:
        """The regularisers that add a head."""
        return tuple(part for part in self.regularizers if not isinstance(part, priors.Prior))

    @property
    def summary(self) -> str:
        """The settings that validation chooses."""
        return super().summary + " and offsets" * self.offsets

    def network(self, train: datasets.Reviews) -> network_module.Network:
        """The untrained Keras models for these rows."""
        from r3_keras.paper.variants import network

        return network.Network(
            train,
            **{name: getattr(self, name) for name in ("rank", "l2", "scorer", "offsets", "link")},
            regularizers=self.heads,
            priors=[part for part in self.regularizers if isinstance(part, priors.Prior)],
            offset_l2=4.0 if self.offset_l2 is None else self.offset_l2,
            prior_l2=1000.0 if self.prior_l2 is None else self.prior_l2,
        )

    @staticmethod
    def paper(**changes: Any) -> paper_method.Paper:
        """Exactly the model of the paper's section 3, with `vectors` for its review head.

        `offsets=True` adds those of its Eq. 1. That, or any change beyond the paper, gives an `R3`.
        """
        from r3_keras.paper import review_head

        if "regularizers" not in changes:
            changes["regularizers"] = [
                review_head.ReviewHead(vectors=changes.pop("vectors", "train"))
            ]
        settings = errors.made(R3, "The paper's model", changes)
        own = {f.name: getattr(settings, f.name) for f in dataclasses.fields(paper_method.Paper)}
        is_exact = settings == R3(**own) and settings.heads == settings.regularizers
        return paper_method.Paper(**own) if is_exact else settings

    @staticmethod
    def plus(**changes: Any) -> ratings_method.Plus | R3:
        """R3+, the default. Another scorer, a head or `solves=None` gives an `R3` like it."""
        settings: dict[str, Any] = {
            "scorer": "dot",
            "offsets": True,
            "regularizers": ratings_method.PRIORS,
        } | changes
        has_head = not all(isinstance(part, priors.Prior) for part in settings["regularizers"])
        is_solvable = settings["scorer"] == "dot" and settings["offsets"] and not has_head
        if is_solvable and settings.get("solves", True):
            del settings["scorer"], settings["offsets"]
            return errors.made(ratings_method.Plus, "R3+", settings)
        used = {n: value for n, value in settings.items() if value or n not in ("solves", "habits")}
        return errors.made(R3, "R3+ by Adam", {"link": True} | used)
