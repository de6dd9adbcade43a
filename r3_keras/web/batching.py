"""Answers together the requests for one list that arrive together.

Most of one list's time goes into hundreds of small NumPy calls, which cost little more for eight
lists. No request waits for others: a batch is whatever came in while the last was being answered.
"""

import asyncio
import collections
import dataclasses
from collections.abc import Callable, Sequence

from r3_keras.data.facts import Json
from r3_keras.model.model import Model
from r3_keras.web import schemas

# What may differ within a batch.
_OWN = ("user", "after", "cart")
# A larger batch saves little more, and would hold up the other routes.
_MOST = 32
# A request that has reached the socket gets here within this many turns of the event loop.
_TURNS = 3

# From a model, and requests that differ only in `_OWN`, to their answers.
type Answer = Callable[[Model, Sequence[schemas.OneList]], list[Json]]


@dataclasses.dataclass(frozen=True)
class _Waiting:
    asked: schemas.OneList
    answer: asyncio.Future[Json]


class Batcher:
    """One worker's waiting requests. It is used on the event loop alone."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        self._groups: dict[tuple[Model, str], list[_Waiting]] = collections.defaultdict(list)

    async def __call__(self, model: Model, asked: schemas.OneList) -> Json:
        """The answer to one request."""
        loop, key = asyncio.get_running_loop(), (model, repr(sorted(asked.given(*_OWN).items())))
        waiting, group = _Waiting(asked, loop.create_future()), self._groups[key]
        group.append(waiting)
        if len(group) == 1:
            loop.call_soon(self._gather, key, 0, 0)
        return await waiting.answer

    def _gather(self, key: tuple[Model, str], size: int, idle_turns: int) -> None:
        """Lets the loop turn until it brings no further request, and then answers."""
        group = self._groups[key]
        idle_turns = idle_turns + 1 if len(group) == size else 0
        if idle_turns < _TURNS and len(group) < _MOST:
            asyncio.get_running_loop().call_soon(self._gather, key, len(group), idle_turns)
            return
        del self._groups[key]
        for start in range(0, len(group), _MOST):
            self._settle(key[0], group[start : start + _MOST])

    def _settle(self, model: Model, batch: list[_Waiting]) -> None:
        try:
            answers = self._answer(model, [waiting.asked for waiting in batch])
        except Exception as error:  # It goes to the request that caused it, and to no other.
            if len(batch) > 1:
                for waiting in batch:
                    self._settle(model, [waiting])
            elif not batch[0].answer.done():
                batch[0].answer.set_exception(error)
            return
        for waiting, answer in zip(batch, answers, strict=True):
            if not waiting.answer.done():  # Its client may have left.
                waiting.answer.set_result(answer)
