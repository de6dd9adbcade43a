"""Runs Adam on the list network, and reads its weights out as NumPy tables."""

from collections.abc import Sequence

import numpy as np

from r3_keras.data.holdout import Holdout
from r3_keras.evaluation import stopping
from r3_keras.lists import batches, network, reranker
from r3_keras.lists.embedding import Embedding
from r3_keras.lists.inputs import Inputs, Sources
from r3_keras.lists.tables import ListTables
from r3_keras.lists.validation import Validation
from r3_keras.network import devices, keras, layers, loop, steps
from r3_keras.numerics import arrays, machine
from r3_keras.numerics.arrays import Array
from r3_keras.storage import checkpoints

# Vectors are normalised, so decay mostly keeps Adam's steps from shrinking as they grow longer.
_WEIGHT_DECAY = 0.5
# A smaller share gained in validation NDCG is noise.
_MIN_GAIN = 0.02


class Training:
    """One network and its optimiser. Every trial and the refit use it, so it is compiled once.

    Attributes:
        network: The Keras models.
        adam: Takes the steps. Its snapshots hold the weights too.
        device: What it runs on.
    """

    def __init__(
        self,
        data: Holdout,
        inputs: Inputs,
        *,
        width: int,
        learning_rate: float,
        distribute: bool,
        seed: int,
    ) -> None:
        items = len(data.train.items)
        self._width, self._distribute, self._seed = width, distribute, seed
        self._batch_size = batches.size_for(len(data.final), items)
        with steps.building(seed, distribute=distribute):
            self.network = network.Network(inputs, width, batches.negatives_for(items))
        self.adam = steps.Trainer(
            self.network.objective,
            learning_rate,
            distribute=distribute,
            xla=len(data.final) >= steps.MIN_ROWS_FOR_XLA,
            weight_decay=_WEIGHT_DECAY,
            undecayed=self.network.undecayed,
        )
        self.device = devices.name()

    def _batches(self, inputs: Inputs, sources: Sources, repeated: Array) -> batches.Batches:
        return batches.Batches(
            inputs, sources, size=self._batch_size, width=self._width, repeated=repeated
        )

    def _checkpoint(self, key: str) -> checkpoints.Checkpoint:
        return checkpoints.Checkpoint(key, writes=devices.is_chief(self._distribute))

    def until_no_gain(
        self,
        inputs: Inputs,
        sources: Sources,
        validation: Validation,
        *,
        epochs: int,
        patience: int,
        ndcg_to_beat: float,
        key: str,
        callbacks: Sequence[keras.callbacks.Callback],
    ) -> stopping.Outcome:
        """Trains with early stopping, by a loss that is minus the validation NDCG.

        Only one epoch runs if that falls short of `ndcg_to_beat`, or if there is no validation.
        """

        def judge(losses: Array) -> tuple[float | None, str, dict[str, float]]:
            if not len(validation):
                return _describe(losses)
            machine.release_memory()
            ndcg = validation.network_ndcg(self.tables(inputs, sources))
            line = f"{_describe(losses)[1]}; the network's validation NDCG@10 {ndcg:.4f}"
            return -ndcg, line, {"val_ndcg": ndcg}

        source = self._batches(inputs, sources, repeated=np.empty(0, np.int64))
        return loop.fit(
            self.adam,
            source.epoch,
            judge,
            epochs=epochs if len(validation) else 1,
            patience=patience,
            seed=2 * self._seed,
            length=source.steps,
            least_gain=_MIN_GAIN,
            loss_to_beat=-ndcg_to_beat,
            callbacks=callbacks,
            checkpoint=self._checkpoint(key),
        )

    def anneal(
        self, inputs: Inputs, sources: Sources, *, epochs: int, repeated: Array, key: str
    ) -> None:
        """Goes on with other rows at a falling rate. Those at `repeated` come twice an epoch."""
        if sources.text:
            self.network.item_embedding.profiles.assign(inputs.profiles)
        source = self._batches(inputs, sources, repeated)
        loop.fit(
            self.adam,
            source.epoch,
            _describe,
            epochs=epochs,
            patience=epochs,
            seed=2 * self._seed + 1,
            length=source.steps,
            anneal=True,
            checkpoint=self._checkpoint(key),
        )

    def _item_sums(self, inputs: Inputs, sources: Sources) -> Array:
        free_mask = (~inputs.is_cold).astype(np.float32)
        return layers.value(self.network.item_embedding(free_mask, sources.as_input()))

    def tables(self, inputs: Inputs, sources: Sources) -> ListTables:
        """The network as it stands, under the re-ranker that training starts from."""
        items = len(inputs.is_cold)
        counts = inputs.past.counts(np.arange(items)[None], np.full(1, np.inf))[0]
        return ListTables(
            vectors=arrays.unit_rows(self._item_sums(inputs, sources)),
            query=self.network.query.read(layers.value),
            window=inputs.window,
            half_lives=inputs.half_lives,
            counts=counts,
            median_counts=np.median(counts[~inputs.is_cold], axis=0),
            is_cold=inputs.is_cold,
            is_new=np.zeros(items, bool),
            is_promoted=np.zeros(items, bool),
            repeat_rates=inputs.repeat_rates,
            basket_sizes=inputs.basket_sizes,
            complements=inputs.complements,
            followers=inputs.followers,
            successors=inputs.successors,
            lookalikes=inputs.lookalikes,
            reranker=reranker.Reranker.of_linear(reranker.START),
        )

    def embedding(self, inputs: Inputs, sources: Sources) -> Embedding:
        """What folding in needs of the item embedding."""
        layer = self.network.item_embedding
        has_terms = sources.fields and layer.term_vectors is not None
        has_vectors = sources.fields and layer.vector_map is not None
        return Embedding(
            norms=np.linalg.norm(self._item_sums(inputs, sources), axis=1),
            uses_text=sources.text,
            term_vectors=layers.value(layer.term_table()) if has_terms else None,
            vector_map=layers.value(layer.vector_map) if has_vectors else None,
            term_weights=inputs.term_weights if len(inputs.term_weights) else None,
        )

    def profile_map(self) -> Array:
        """From a profile to its part of an item's vector."""
        return layers.value(self.network.item_embedding.text_map)


def _describe(losses: Array) -> tuple[None, str, dict[str, float]]:
    """A `loop.Judge` with no validation."""
    return None, f"next-item loss {losses[0]:.3f} nats", {}
