"""From a user's settings to what is trained. A setting that nothing would use is refused."""

import dataclasses
import os
from typing import Any

from r3_keras import errors
from r3_keras.api.presets import R3, RatingSettings
from r3_keras.lists.method import Lists
from r3_keras.paper.method import Paper, Search
from r3_keras.ratings.method import Plus

PRESETS = ("plus", "paper")
TASKS = ("both", "ratings", "lists")
# The default, and a factor of three to either side.
L2_GRID = (30.0, 10.0, 100.0)


@dataclasses.dataclass(frozen=True)
class Plan:
    """What to train.

    Attributes:
        ratings: The model of the ratings, or None for lists alone.
        lists: The list model, or None for ratings alone.
        is_ordered: Whether the rows' order is the sequence.
    """

    ratings: Plus | Search | None
    lists: Lists | None
    is_ordered: bool

    @classmethod
    def of(
        cls,
        preset: str | RatingSettings,
        *,
        task: str | None = None,
        lists: Lists | None = None,
        ordered: bool = False,
        device: str = "auto",
        distribute: bool = False,
        **changes: Any,
    ) -> Plan:
        """Checks the settings, and applies `device`."""
        errors.one_of((None, *TASKS), task=task)
        errors.one_of(("auto", "cpu", "gpu"), device=device)
        if "callbacks" in changes:
            raise errors.InputError("train makes several fits; give callbacks to r3_keras.fit.")
        if distribute:  # XLA does not compile those steps, and oneDNN now and then crashes them.
            os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

        settings = _changed(preset, changes)
        is_paper = preset == "paper" or type(settings) is Paper
        task = task or ("ratings" if is_paper else "both")
        needs_keras = task != "ratings" or not isinstance(settings, Plus)
        if is_paper and task != "ratings":
            raise errors.InputError(f"The paper's model has no lists; drop the task {task}.")
        if task == "lists" and (changes or preset != "plus"):
            name = next(iter(changes), "The preset")
            raise errors.InputError(f"{name} is for the ratings; drop it, or train both.")
        if task == "ratings" and lists:
            raise errors.InputError("The lists' settings have no effect on the task ratings.")
        if not needs_keras and (distribute or device == "gpu"):
            raise errors.InputError(
                "R3+ solves its ratings on one machine's CPU; drop the GPU and --distribute."
            )
        if needs_keras and device != "auto":
            from r3_keras.network import devices

            devices.select(device)

        if task != "ratings":
            lists = lists or Lists()
            lists = dataclasses.replace(lists, distribute=distribute or lists.distribute)
        if task == "lists":
            return cls(None, lists, ordered)
        if isinstance(settings, Plus):
            return cls(settings, lists, ordered)
        return cls(_search(settings, preset, changes, distribute), lists, ordered)


def _changed(preset: str | RatingSettings, changes: dict[str, Any]) -> RatingSettings:
    if isinstance(preset, Plus):
        return R3.plus(**vars(preset) | changes)
    if isinstance(preset, Paper):
        return R3.paper(**vars(preset) | changes) if changes else preset
    errors.one_of(PRESETS, preset=preset)
    return R3.paper(**changes) if preset == "paper" else R3.plus(**changes)


def _search(
    settings: Paper, preset: str | RatingSettings, changes: dict[str, Any], distribute: bool
) -> Search:
    """The settings to try. A preset's name leaves open the L2, and with it the paper's offsets."""
    candidates = [settings]
    if isinstance(preset, str) and "l2" not in changes:
        if preset == "paper" and "offsets" not in changes:
            candidates.append(R3.paper(**changes, offsets=True))
        candidates = [dataclasses.replace(each, l2=l2) for each in candidates for l2 in L2_GRID]
    if distribute:
        candidates = [dataclasses.replace(each, distribute=True) for each in candidates]
    return Search(tuple(candidates))
