"""Newton's method, for the fits that have a few dozen unknowns and an L2 penalty."""

from collections.abc import Callable

import numpy as np

from r3_keras.numerics.arrays import Array

# A step that still goes uphill at a thousandth of its length has met rounding error.
_MAX_HALVINGS = 10


def minimise(
    loss: Callable[[Array], float],
    derivatives: Callable[[Array], tuple[Array, Array]],
    start: Array,
    *,
    l2: Array,
    centre: Array,
    max_steps: int,
    min_gain: float = 0.0,
    lower_bounds: Array | float = -np.inf,
) -> Array:
    """The point that minimises loss(x) + Σ l2 · (x − centre)².

    Args:
        loss: The loss at a point.
        derivatives: Its gradient there, and its Hessian or a positive semi-definite stand-in.
        start: [unknowns] the first point.
        l2: [unknowns] the penalty's strengths.
        centre: [unknowns] where the penalty is 0.
        max_steps: The most steps.
        min_gain: A step that lowers the objective by less is the last.
        lower_bounds: Each step is clipped to these.
    """

    def objective(point: Array) -> float:
        return loss(point) + float(l2 @ (point - centre) ** 2)

    point, value = start, objective(start)
    for _ in range(max_steps):
        gradient, hessian = derivatives(point)
        step = np.linalg.solve(hessian + 2 * np.diag(l2), gradient + 2 * l2 * (point - centre))
        for halvings in range(_MAX_HALVINGS):
            candidate = np.maximum(point - step / 2**halvings, lower_bounds)
            gain = value - objective(candidate)
            if gain >= 0:
                point, value = candidate, value - gain
                break
        if not gain > min_gain:
            break
    return point
