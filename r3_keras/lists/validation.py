"""Judges the network on the held-out requests, and makes the re-ranker's examples of them."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from r3_keras.data import baskets
from r3_keras.data.events import Events
from r3_keras.data.requests import ItemLists
from r3_keras.evaluation import list_metrics
from r3_keras.lists import held_out, popularity, signals
from r3_keras.lists.evidence import Evidence, ListLog
from r3_keras.lists.inputs import Inputs
from r3_keras.lists.reranker import Reranker
from r3_keras.lists.tables import ListTables
from r3_keras.numerics import arrays, blocks, top
from r3_keras.numerics.arrays import Array

K = 10
# The requests that judge the network after each epoch. They bound the time that this takes.
_REQUESTS_FOR_STOPPING = 2500
# Factors on the network's scores. It may be too sure of itself, which the re-ranker puts right.
_SHARPNESSES = (1.0, 0.85, 0.7, 0.55)
# People come back for their own items if this share of the held-out rows are repeats. In files of
# reviews it is a few hundredths at most, and in a shop's orders a third or more.
_MIN_REPEAT_SHARE = 0.05
# A repeat with a rating counts for less, since it may only be a change of mind.
_RATED_REPEAT = 0.25


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Examples:
    """Held-out requests with their candidates.

    Attributes:
        of_pairs: See `Signals`.
        of_requests: The same.
        is_valid: [requests, candidates].
        relevance: [requests, candidates] the strength of each that was in the basket, or 0.
        relevant_counts: [requests] how many items of the basket could have been listed.
        user_rows: See `held_out.Questions`.
        is_on_arrival: The same.
    """

    of_pairs: Array
    of_requests: Array
    is_valid: Array
    relevance: Array
    relevant_counts: Array
    user_rows: Array
    is_on_arrival: Array

    def ndcg(self, reranker: Reranker) -> Array:
        """Each request's NDCG at 10. It is exact, since no list has any but the candidates."""

        def of_block(block: slice) -> Array:
            return reranker.scores(self.of_pairs[:, block], self.of_requests[block])

        slices = blocks.for_dense_scores(len(self.is_valid), self.is_valid.shape[1], K)
        scores = np.concatenate(list(blocks.in_parallel(of_block, slices)))
        scores -= popularity.doubt(self.of_pairs[signals.OF_PAIRS.index("popularity_all")])
        best = top.best_columns(np.where(self.is_valid, scores, -np.inf), K)
        is_hit = (np.take_along_axis(self.relevance, best, 1) > 0) & (best >= 0)
        return np.nan_to_num(list_metrics.ndcg(is_hit, self.relevant_counts, K))

    @property
    def is_reported(self) -> Array:
        """Marks the requests that a model's validation figure is of."""
        return self.is_on_arrival & (self.relevant_counts > 0)

    def reported(self, ndcg: Array) -> float:
        """Their mean."""
        return float(ndcg[self.is_reported].sum() / max(self.is_reported.sum(), 1))


class Validation:
    """The held-out requests. Each sees the rows before it, whether those are held out or not.

    Attributes:
        questions: The requests, and their answers.
        log: The training rows and the held-out ones.
        lists_again: Whether they show that people come back for their own items.
    """

    def __init__(self, held: Events, inputs: Inputs) -> None:
        log, is_held = held_out.merged(inputs.events, held)
        self._window, self._is_cold = inputs.window.after(log), inputs.is_cold
        self.log = ListLog(log, inputs.half_lives)
        self.questions = held_out.questions(log, is_held, self._window)
        repeats = (baskets.repeats(log) * np.where(np.isnan(log.ratings), 1, _RATED_REPEAT))[
            is_held
        ]
        self.lists_again = bool(repeats.sum() > _MIN_REPEAT_SHARE * len(repeats))

    def __len__(self) -> int:
        return len(self.questions.requests)

    def _judged(self, tables: ListTables, judge: Callable[[Array, ItemLists], Array]) -> Array:
        """The mean of `judge` of the network's scores and the relevant items, over a sample.

        Only items that are new to the user and known to the network count.
        """
        tables, asked = dataclasses.replace(tables, window=self._window), self.questions
        sample = np.unique(np.linspace(0, len(self) - 1, _REQUESTS_FOR_STOPPING).astype(int))

        def of_block(block: slice) -> Array:
            scores = Evidence(tables, self.log, asked.requests.take(sample[block])).network_scores()
            relevant = asked.relevant.take(sample[block])
            is_fair = np.isfinite(scores[relevant.owners, relevant.item_rows])
            is_fair &= ~self._is_cold[relevant.item_rows]
            relevant = ItemLists(relevant.owners[is_fair], relevant.item_rows[is_fair])
            return judge(scores, relevant)[relevant.counts(len(scores)) > 0]

        slices = blocks.for_dense_scores(len(sample), len(tables.vectors), K)
        values = np.concatenate(list(blocks.in_parallel(of_block, slices)))
        return values.sum(axis=0) / max(len(values), 1)

    def network_ndcg(self, tables: ListTables) -> float:
        """The network's own NDCG at 10."""

        def ndcg(scores: Array, relevant: ItemLists) -> Array:
            (requests, items), (owners, item_rows, _) = scores.shape, top.best(scores, K)
            is_hit = np.isin(ItemLists(owners, item_rows).keys(items), relevant.keys(items))
            hits = arrays.padded(owners, is_hit, requests, K) > 0
            return list_metrics.ndcg(hits, relevant.counts(requests), K)

        return float(self._judged(tables, ndcg))

    def network_loss(self, tables: ListTables) -> float:
        """Its softmax loss, at the best of `_SHARPNESSES`. This is steadier than its NDCG."""

        def losses(scores: Array, relevant: ItemLists) -> Array:
            own = scores[relevant.owners, relevant.item_rows]
            means = arrays.group_means(relevant.owners, own, len(scores))
            totals = [np.exp(each * scores).sum(axis=1) + 1e-30 for each in _SHARPNESSES]
            return np.log(totals).T - np.outer(means, _SHARPNESSES)

        return float(self._judged(tables, losses).min())

    def examples(self, tables: ListTables) -> Examples:
        """Every request's candidates, found as in serving, with their signals."""
        tables = dataclasses.replace(tables, window=self._window, lists_again=self.lists_again)
        asked, items = self.questions, len(tables.vectors)
        # Where people come back, it must also learn how often they do so at once.
        requests = dataclasses.replace(asked.requests, include_rated=self.lists_again)
        assert requests.looks_ahead is not None
        looks_ahead = requests.looks_ahead

        def gather(block: slice) -> tuple[signals.Signals, Array, Array, Array]:
            evidence = Evidence(tables, self.log, requests.take(block))
            candidates = evidence.candidates()
            found, is_valid = evidence.signals(candidates), candidates.is_valid
            # The network has seen items that did not exist yet when a request looked ahead.
            exists = found.named("popularity_all") > popularity.log_counts(np.array(1e-6))
            is_valid = is_valid & (exists | ~looks_ahead[block, None])
            answers = slice(*np.searchsorted(asked.relevant.owners, [block.start, block.stop]))
            relevant = asked.relevant.take(np.arange(block.start, block.stop))
            hits, cells = candidates.find_pairs(relevant)
            relevance = np.zeros(is_valid.shape, np.float32)
            relevance.ravel()[cells] = asked.strengths[answers][hits]
            hidden = evidence.barred if self.lists_again else evidence.not_new
            is_listable = ~np.isin(relevant.keys(items), hidden.keys(items))
            counts = np.bincount(relevant.owners[is_listable], minlength=len(is_valid))
            return found, is_valid, relevance * is_valid, counts

        gathered = list(blocks.in_parallel(gather, blocks.for_dense_scores(len(self), items, K)))
        found, is_valid, relevance, counts = zip(*gathered, strict=True)
        return Examples(
            of_pairs=_stacked([each.of_pairs for each in found]),
            of_requests=np.concatenate([each.of_requests for each in found]),
            is_valid=_stacked(is_valid),
            relevance=_stacked(relevance),
            relevant_counts=np.concatenate(counts),
            user_rows=asked.user_rows,
            is_on_arrival=asked.is_on_arrival,
        )


def _stacked(parts: Sequence[Array]) -> Array:
    """Blocks of [..., requests, candidates] one above the other, padded with zeros."""
    requests, candidates = np.array([part.shape[-2:] for part in parts]).T
    whole = np.zeros((*parts[0].shape[:-2], requests.sum(), candidates.max()), parts[0].dtype)
    for part, start in zip(parts, arrays.starts_of(requests), strict=True):
        whole[..., start : start + part.shape[-2], : part.shape[-1]] = part
    return whole
