"""A second task on a shared embedding."""

import dataclasses
from collections.abc import Callable

from r3_keras.network import keras
from r3_keras.numerics.arrays import Array, Arrays


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Head:
    """A task that is trained beside the ratings.

    Attributes:
        name: What the log calls its error.
        model: From a dict of inputs to [batch] predictions.
        rows: The training rows from which its batches are drawn.
        targets: What to predict, for every training row.
        inputs: From training rows to the model's inputs.
        notes: What a result should say of this head.
        stored: Gives what a model keeps of the trained head, if anything.
    """

    name: str
    model: keras.Model
    rows: Array
    targets: Array
    inputs: Callable[[Array], Arrays]
    notes: dict[str, str] = dataclasses.field(default_factory=dict)
    stored: Callable[[], object] = lambda: None
