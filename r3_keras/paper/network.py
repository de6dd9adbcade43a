"""Figure 1, and Eq. 3 to 5: a rating head and a review head on one item embedding."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from r3_keras.data import factors
from r3_keras.data.events import SIDES, Events
from r3_keras.network import heads, keras, layers, ops, steps
from r3_keras.numerics import arrays
from r3_keras.numerics.arrays import Array, Arrays, Tensor
from r3_keras.paper import rating_head

# From the towers and the training rows to a head, or to None if those give it nothing to learn.
HeadBuilder = Callable[[dict[str, keras.Model], Events], heads.Head | None]


class UncertaintyWeights(keras.layers.Layer):
    """Eq. 5 less its L2: Σ error / σ² + log Π σ. A lone error is its own loss."""

    def build(self, shape: tuple) -> None:
        self.log_sigma = self.add_weight(shape, "zeros", trainable=shape[0] > 1, name="log_sigma")

    def call(self, errors: Tensor) -> Tensor:
        return ops.sum(errors * ops.exp(-2 * self.log_sigma) + self.log_sigma, keepdims=True)


class Network:
    """The Keras models of one fit. Ratings are standardised inside them.

    Attributes:
        towers: For each side, a model from a row to its factors. Every head shares them.
        scoring: From a user's and an item's vector to a rating.
        rating_head: From [user rows, item rows] to ratings.
        heads: The regularisers' heads.
        objective: From a batch to Eq. 5's weighted errors; its `losses` are Eq. 5's L2.
    """

    def __init__(
        self, train: Events, *, rank: int, l2: float, head_builders: Sequence[HeadBuilder]
    ) -> None:
        self.train, self.rank = train, rank
        rows = {side: keras.Input((), dtype="int32", name=side) for side in SIDES}
        vectors = {side: self._vector(side, rows[side]) for side in SIDES}
        self._vectors = {side: keras.Model(rows[side], vectors[side]) for side in SIDES}
        self.towers = {
            side: keras.Model(rows[side], vectors[side][:, -rank:], name=f"{side}_tower")
            for side in SIDES
        }
        pair = [keras.Input(vector.shape[1:]) for vector in vectors.values()]
        self.scoring = keras.Model(pair, self._score(*pair), name="scoring")
        rating = self.scoring(list(vectors.values()))
        self.rating_head = keras.Model(list(rows.values()), rating, name="rating_head")
        built = (build(self.towers, train) for build in head_builders)
        self.heads: list[heads.Head] = [head for head in built if head is not None]
        self.objective = self._objective(l2)

    @property
    def item_embedding(self) -> keras.layers.Embedding:
        """The layer that every head shares."""
        return self.rating_head.get_layer("item_embedding")

    @property
    def item_ids(self) -> list[str]:
        """The item of each of its rows."""
        return self.train.items.strings()

    @property
    def tasks(self) -> list[str]:
        """The name of each error."""
        return ["rating", *(head.name for head in self.heads)]

    def _vector(self, side: str, rows: Tensor) -> Tensor:
        size = self.train.side(side)[1]
        return keras.layers.Embedding(size, self.rank, name=f"{side}_embedding")(rows)

    def _score(self, user: Tensor, item: Tensor) -> Tensor:
        return rating_head.OuterProduct(name="scorer")(user, item)

    def _objective(self, l2: float) -> keras.Model:
        inputs = {side: keras.Input((), dtype="int32", name=side) for side in SIDES}
        predictions = {"rating": self.rating_head([inputs[side] for side in SIDES])}
        for number, head in enumerate(self.heads):
            own = {
                name: keras.Input(like.shape[1:], dtype=like.dtype, name=f"head{number}.{name}")
                for name, like in head.model.input.items()
            }
            inputs |= arrays.prefixed(f"head{number}", own)
            predictions[f"head{number}"] = head.model(own)
        each = []  # Eq. 3, then Eq. 4.
        for task, predicted in predictions.items():
            given = {name: keras.Input((), name=f"{task}.{name}") for name in ("target", "share")}
            inputs |= arrays.prefixed(task, given)
            each.append(layers.squared_error(predicted, **given))
        errors, tasks = ops.concatenate(each), UncertaintyWeights(name="tasks")
        objective = layers.objective(inputs, tasks(errors), errors)
        for weight in objective.weights:  # Eq. 5's λ is `l2` over the number of rows.
            if weight is not tasks.log_sigma:
                weight.regularizer = layers.Penalty(l2 / len(self.train))
        return objective

    def batches(self, size: int, share: steps.Share) -> Iterator[Arrays]:
        """One pass over the ratings. Each head draws as many rows of its own a step."""
        train, targets, rng = self.train, self.train.standardised(), share.rng()
        draws = [_cycle(head.rows, min(size, len(head.rows)), rng) for head in self.heads]
        for drawn, weight in share.batches(len(train), size, rng):
            batch = {side: train.side(side)[0][drawn] for side in SIDES}
            batch |= {"rating.target": targets[drawn], "rating.share": weight}
            for number, head in enumerate(self.heads):
                drawn, weight = share.of(next(draws[number]))
                own = head.inputs(drawn) | {"target": head.targets[drawn], "share": weight}
                batch |= arrays.prefixed(f"head{number}", own)
            yield batch

    def describe(self, errors: Array) -> str:
        """Each task's raw error, and its weight 1/σ²."""
        weights = np.exp(-2 * layers.value(self.objective.get_layer("tasks").log_sigma))
        return ", ".join(
            f"{name} error {error:.4f} (weight {weight:.2f})"
            for name, error, weight in zip(self.tasks, errors, weights, strict=True)
        )

    def tables(self) -> list[Array]:
        """Every user's vector, and every item's."""
        return [
            layers.value(self._vectors[side](np.arange(self.train.side(side)[1], dtype=np.int32)))
            for side in SIDES
        ]

    def fold(self, scale: tuple[float, float]) -> factors.RatingPredictor:
        """The rating head as ID-only tables, in the ratings' own units."""
        folded = self.scoring.get_layer("scorer").fold(*self.tables())
        return factors.FactorModel.from_standardised(self.train, *folded, scale=scale)


def _cycle(rows: Array, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Endless batches of `size`, reshuffled after each pass."""
    for _ in itertools.count():
        yield from rng.permutation(rows)[: len(rows) // size * size].reshape(-1, size)
