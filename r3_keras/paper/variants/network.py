"""The paper's network, with any scorer, and optionally offsets, priors and a link."""

from collections.abc import Sequence

import numpy as np

from r3_keras.data import factors, prior_features
from r3_keras.data.events import SIDES, Events
from r3_keras.network import keras, layers
from r3_keras.numerics import link as link_module
from r3_keras.numerics.arrays import Tensor
from r3_keras.paper import network, rating_head
from r3_keras.paper.variants import predictor, scorers

# The L2 that holds the dot product's scale, the offsets' weights and the link near their start.
ANCHOR = 40.0


class Network(network.Network):
    """A vector is [offset if any, factors]: an embedding, plus a linear map of the priors."""

    def __init__(
        self,
        train: Events,
        *,
        scorer: str | type[rating_head.Scorer],
        offsets: bool,
        link: bool,
        priors: Sequence[prior_features.Prior],
        offset_l2: float,
        prior_l2: float,
        rank: int,
        l2: float,
        head_builders: Sequence[network.HeadBuilder],
    ) -> None:
        self._scorer = scorers.BY_NAME[scorer] if isinstance(scorer, str) else scorer
        self._offsets, self._link = offsets, link
        each_prior = [prior_features.of_prior(prior, train) for prior in priors]
        self._features = prior_features.PriorFeatures.joined(each_prior, train).values
        super().__init__(train, rank=rank, l2=l2, head_builders=head_builders)
        strengths: dict[str, list[float] | float] = {
            "embedding": ([offset_l2] if offsets else []) + [l2] * rank,
            "prior": prior_l2,
        }
        for layer in self.rating_head.layers:
            if (strength := strengths.get(layer.name.partition("_")[2])) is not None:
                layer.weights[0].regularizer = layers.Penalty(np.divide(strength, len(train)))
        for layer in self.scoring.layers:
            for weight in layer.weights if isinstance(layer, scorers.ANCHORED) else ():
                weight.regularizer = layers.Penalty(ANCHOR / len(train), layers.value(weight))

    def _vector(self, side: str, rows: Tensor) -> Tensor:
        size, width = self.train.side(side)[1], self._offsets + self.rank
        vector = keras.layers.Embedding(size, width, name=f"{side}_embedding")(rows)
        if self._features[side].shape[1]:
            mapping = keras.layers.Dense(
                width, use_bias=False, kernel_initializer="zeros", name=f"{side}_prior"
            )
            vector += mapping(layers.frozen_table(self._features[side], f"{side}_features")(rows))
        return vector

    def _score(self, user: Tensor, item: Tensor) -> Tensor:
        score = self._scorer(name="scorer")(user[:, -self.rank :], item[:, -self.rank :])
        for side, vector in zip(SIDES, (user, item), strict=True):
            if self._offsets:
                score += scorers.Offset(name=f"{side}_offset")(vector[:, :1])
        return scorers.Link(name="link")(score) if self._link else score

    def fold(self, scale: tuple[float, float]) -> factors.RatingPredictor:
        """ID-only tables; or, for a scorer that has no such form, the vectors under Keras."""
        vectors, layer = self.tables(), self.scoring.get_layer
        folded = layer("scorer").fold(*(table[:, -self.rank :] for table in vectors))
        if folded is None:
            return predictor.NetworkPredictor.of(self.train, vectors, self.scoring, scale)
        for side, table, own in zip(SIDES, folded[:2], vectors, strict=True):
            if self._offsets:
                table[:, 0] += own[:, 0] * layers.value(layer(f"{side}_offset").kernel)
        link = link_module.points(layers.value(layer("link").slopes())) if self._link else None
        return factors.FactorModel.from_standardised(self.train, *folded, link=link, scale=scale)
