"""Which of a user's recent items put an item on their list."""

import dataclasses

import numpy as np

from r3_keras.lists import recent, recommending
from r3_keras.model import model as model_module
from r3_keras.numerics.arrays import Array


def shares(
    model: model_module.Model, user_row: int, item_row: int, request: recommending.Request
) -> tuple[Array, Array, Array]:
    """The recent items, their pulls, and how far the item's score falls without each."""
    ranking = model.lists
    assert ranking is not None
    slots = ranking.window.slots
    # One slot more, since leaving an item out lets an older one in.
    wider = dataclasses.replace(ranking.window, slots=slots + 1)
    moments = request.moments(1, wider.newest)
    whole = wider.of_users(model.history, np.array([user_row]), moments)
    session = request.sessions(1, model.items)[1]
    whole = whole.followed_by(np.array([len(session)]), session, wider.shortest_gap)
    count = min(int(whole.lengths[0]), slots)
    kept = np.array([np.delete(np.arange(slots + 1), at) for at in (*range(count), slots)])
    asked = recent.Recent(
        items=whole.items[0][kept],
        pulls=whole.pulls[0][kept],
        gaps=whole.gaps[0][kept],
        lengths=whole.lengths - (np.arange(count + 1) < count),
        moments=np.repeat(moments, count + 1),
    )
    scores = model.scores(asked)
    return (
        whole.items[0, :count],
        whole.pulls[0, :count],
        scores[-1, item_row] - scores[:-1, item_row],
    )
