"""The settings of any network that Adam trains. Users know them as `R3`."""

import dataclasses
from typing import TYPE_CHECKING

from r3_keras import errors
from r3_keras.data.events import Events
from r3_keras.data.prior_features import Prior
from r3_keras.paper import method as paper_method

if TYPE_CHECKING:  # Keras is loaded only for a fit.
    from r3_keras.paper import rating_head
    from r3_keras.paper.variants import network as network_module


@dataclasses.dataclass(frozen=True, kw_only=True)
class Variant(paper_method.Paper):
    """The paper's settings, and those of its extensions. Start from `R3.plus()` or `R3.paper()`.

    Attributes:
        regularizers: Priors such as `TextPrior`, and heads such as `ReviewHead`.
        scorer: "outer" (the paper's), "dot", "mlp" or a subclass of `Scorer`.
        offsets: Adds an explicit offset for each user and item.
        link: Passes the score through a learned rising function.
        offset_l2: Like `l2`, for the offsets; 4 by default.
        prior_l2: The same for the priors' maps; 1,000 by default.
    """

    scorer: str | type[rating_head.Scorer] = "outer"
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
        if self.prior_l2 is not None and not self.priors:
            raise errors.InputError("prior_l2 has no effect without a prior; drop it.")

    @property
    def priors(self) -> list[Prior]:
        """The regularisers that describe IDs."""
        return [part for part in self.regularizers if isinstance(part, Prior)]

    @property
    def summary(self) -> str:
        """The settings that validation chooses."""
        return f"{super().summary} and offsets" if self.offsets else super().summary

    def network(self, train: Events) -> network_module.Network:
        """The untrained Keras models for these rows."""
        from r3_keras.paper.variants import network

        return network.Network(
            train,
            rank=self.rank,
            l2=self.l2,
            scorer=self.scorer,
            offsets=self.offsets,
            link=self.link,
            head_builders=[part.head for part in self.heads],
            priors=self.priors,
            offset_l2=4.0 if self.offset_l2 is None else self.offset_l2,
            prior_l2=1000.0 if self.prior_l2 is None else self.prior_l2,
        )
