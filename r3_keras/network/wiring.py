"""The one Keras model behind every preset: a rating head and any other heads, on shared towers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from r3_keras import arrays
from r3_keras.arrays import Array, Arrays
from r3_keras.data import datasets
from r3_keras.network import heads, layers, loop, predictor, scorers
from r3_keras.serving import factors
from r3_keras.solvers import priors

if TYPE_CHECKING:
    from r3_keras import method

Tensor = Any
SIDES = datasets.SIDES
# The L2 that holds the scorer, the offsets' weights and the link near their neutral start.
ANCHOR = 40.0


class Network:
    """The Keras models of one fit.

    Attributes:
        towers: For each side, a model from a row to its factors. Every head shares them.
        rating_head: From [user rows, item rows] to standardised ratings.
        heads: The regularisers' heads.
        objective: From a batch to Eq. 5's weighted errors; its `losses` are Eq. 5's L2.
    """

    def __init__(
        self,
        settings: method.R3,
        train: datasets.Reviews,
        features: priors.Features,
        habits: dict[str, Array] | None = None,
    ) -> None:
        self._settings, self._train, self._features = settings, train, features
        self._habits = habits or {}
        rows = {side: keras.Input((), dtype="int32", name=side) for side in SIDES}
        self._layers: dict[str, keras.layers.Layer] = {}
        vectors = {side: self._vector(side, rows[side]) for side in SIDES}
        self._vectors = {side: keras.Model(rows[side], vectors[side]) for side in SIDES}
        self.towers = {
            side: keras.Model(rows[side], self._factors(vectors[side]), name=f"{side}_tower")
            for side in SIDES
        }
        self.scoring = self._scoring([vectors[side].shape[-1] for side in SIDES])
        score = self.scoring([vectors[side] for side in SIDES])
        self.rating_head = keras.Model(list(rows.values()), score, name="rating_head")
        built = (part.head(self.towers, train) for part in settings.head_regularizers)
        self.heads: list[heads.Head] = [head for head in built if head is not None]
        self.objective = self._objective()

    def _vector(self, side: str, rows: Tensor) -> Tensor:
        """[offset if any, factors, habits if any]: the embedding, plus the priors' map."""
        width = self._settings.rank + self._settings.offsets
        table = keras.layers.Embedding(self._train.side(side)[1], width, name=f"{side}_embedding")
        vector, self._layers[f"{side}.free"] = table(rows), table
        if (values := self._features.values[side]).shape[1]:
            mapping = keras.layers.Dense(
                width, use_bias=False, kernel_initializer="zeros", name=f"{side}_prior"
            )
            vector += mapping(layers.frozen_table(values, f"{side}_features")(rows))
            self._layers[f"{side}.map"] = mapping
        if side in self._habits:
            habits = layers.frozen_table(self._habits[side], f"{side}_habits")(rows)
            vector = ops.concatenate([vector, habits], axis=1)
        return vector

    def _factors(self, vector: Tensor) -> Tensor:
        first = int(self._settings.offsets)
        return vector[:, first : first + self._settings.rank]

    def _rest(self, vector: Tensor, join: Any) -> Tensor:
        """[offset, habits]."""
        return join([vector[:, :1], vector[:, 1 + self._settings.rank :]], axis=1)

    def _scoring(self, widths: list[int]) -> keras.Model:
        settings, vectors = self._settings, [keras.Input((width,)) for width in widths]
        kind = (
            scorers.BY_NAME[settings.scorer]
            if isinstance(settings.scorer, str)
            else settings.scorer
        )
        score = kind(name="scorer")(*map(self._factors, vectors))
        for side, vector in zip(SIDES, vectors, strict=True):
            if settings.offsets:
                score += layers.Offset(name=f"{side}_offset")(self._rest(vector, ops.concatenate))
        if settings.link:
            score = layers.Link(name="link")(score)
        return keras.Model(vectors, score, name="scoring")

    def _objective(self) -> keras.Model:
        inputs = {side: keras.Input((), dtype="int32", name=side) for side in SIDES}
        predictions = {"rating": self.rating_head([inputs[side] for side in SIDES])}
        for number, head in enumerate(self.heads):
            own = {
                name: keras.Input(like.shape[1:], dtype=like.dtype, name=f"head{number}.{name}")
                for name, like in head.model.input.items()
            }
            inputs |= arrays.prefixed(f"head{number}", own)
            predictions[f"head{number}"] = head.model(own)
        errors = []
        for task, predicted in predictions.items():
            given = {name: keras.Input((), name=f"{task}.{name}") for name in ("target", "share")}
            inputs |= arrays.prefixed(task, given)
            errors.append(layers.SquaredError()(predicted, given["target"], given["share"]))
        return layers.objective(inputs, errors)

    def penalise(self, rows: int) -> None:
        """Sets Eq. 5's L2 for a fit on this many rows: λ is the setting over that number."""
        settings = self._settings
        for weight in self.objective.weights:
            weight.regularizer = layers.Penalty(settings.l2 / rows)
        self.objective.get_layer("tasks").log_sigma.regularizer = None
        for name, layer in self._layers.items():
            strengths = [settings.offset_l2] * settings.offsets + [settings.l2] * settings.rank
            strength = np.array(strengths) if name.endswith("free") else settings.prior_l2
            layer.weights[0].regularizer = layers.Penalty(strength / rows)
        for layer in self.scoring.layers:
            for weight in layer.weights if getattr(layer, "anchored", False) else ():
                weight.regularizer = layers.Penalty(ANCHOR / rows, scorers.value(weight))

    def load(self, solved: Arrays) -> None:
        """Takes each side's ".vectors" and ".map" from the exact solves."""
        for side in SIDES:
            free = solved[f"{side}.vectors"]
            if mapping := self._layers.get(f"{side}.map"):
                mapping.kernel.assign(solved[f"{side}.map"])
                free = free - self._features.values[side] @ solved[f"{side}.map"]
            self._layers[f"{side}.free"].embeddings.assign(free)

    def freeze_towers(self) -> None:
        """Leaves only the scorer, the offsets' weights and the link to be trained."""
        for layer in self._layers.values():
            layer.trainable = False

    def batches(self, rows: datasets.Ratings, size: int, share: loop.Share) -> Iterator[Arrays]:
        """One pass over `rows`. Each head draws its own rows, as many a step, apart from those."""
        targets, rng = rows.standardised(self._train.moments), share.rng()
        draws = [_cycle(head.rows, min(size, len(head.rows)), rng) for head in self.heads]
        for drawn, weight in share.batches(len(rows), size, rng):
            batch = {side: rows.side(side)[0][drawn] for side in SIDES}
            batch |= {"rating.target": targets[drawn], "rating.share": weight}
            for number, head in enumerate(self.heads):
                drawn, weight = share.of(next(draws[number]))
                own = head.inputs(drawn) | {"target": head.targets[drawn], "share": weight}
                batch |= arrays.prefixed(f"head{number}", own)
            yield batch

    def offset_weights(self, side: str) -> Array:
        """The weights of one side's [offset, habits]."""
        return scorers.value(self.scoring.get_layer(f"{side}_offset").kernel)

    def fold(self, scale: tuple[float, float]) -> factors.FactorModel | predictor.NetworkPredictor:
        """The rating head as ID-only tables, in the ratings' own units."""
        train, settings = self._train, self._settings
        vectors = [
            np.concatenate(
                [
                    scorers.value(
                        self._vectors[side](np.arange(part.start, part.stop, dtype=np.int32))
                    )
                    for part in arrays.slices(train.side(side)[1], 65_536)
                ]
            )
            for side in SIDES
        ]
        folded = self.scoring.get_layer("scorer").fold(*map(self._factors, vectors))
        if folded is None:
            return predictor.NetworkPredictor.of(train, vectors, self.scoring, scale)
        for side, table, vector in zip(SIDES, folded[:2], vectors, strict=True):
            if settings.offsets:
                table[:, 0] += self._rest(vector, np.concatenate) @ self.offset_weights(side)
        link = self.scoring.get_layer("link").points() if settings.link else None
        return factors.FactorModel.from_standardised(train, *folded, link=link, scale=scale)


def _cycle(rows: Array, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Endless batches of `size`, reshuffled after each pass."""
    for _ in itertools.count():
        yield from rng.permutation(rows)[: len(rows) // size * size].reshape(-1, size)
