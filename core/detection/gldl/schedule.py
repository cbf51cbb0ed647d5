"""How far a training has come, by steps or by the clock, and when to validate and to save."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from spheroid.core.detection.gldl.state import State

_VALIDATIONS = 8
_VALIDATION_COST = 2.5  # Until one is timed: an image costs as much as learning from this many.
_VALIDATION_SHARE = 0.03  # of the time, at most, for those on the way
_STEPS_APART = 8  # validations' worth. The clock has no say in a run of so many steps, which is repeatable.
_FEWEST_SCORED = 15
_LEARNT_PER_SCORED = 100  # images
_CHECKPOINT_SECONDS = 10.0
_CHECKPOINT_SHARE = 0.02
_CLOSING_SECONDS = 2.5  # Python takes a while to start, and to unload torch.


class Schedule:
    def __init__(self, state: State, started: float, scorable: int) -> None:
        self._state, self._recipe = state, state.recipe
        self._zero = started - state.seconds
        self._first_step, self._first_share = state.step, state.share
        self._began = time.monotonic()
        self._scorable = scorable
        self._validation_seconds: float | None = None
        self._validated_share, self._next_validation = state.share, 0.0
        self._saving_seconds = self._next_checkpoint = 0.0

    def seconds(self) -> float:
        """Since the training began, without the time for which it was stopped."""
        return time.monotonic() - self._zero

    def share(self) -> float:
        """From 0 to 1. By the clock, it reaches 1 in time for the last validation and the saving."""
        if self._recipe.steps:
            return self._state.step / self._recipe.steps
        if self._state.step == self._first_step:
            self._began = time.monotonic()
            return self._first_share
        spent, left = time.monotonic() - self._began, self._budget_left() - self._closing_seconds()
        done = spent / (spent + left) if left > 0 else 1
        return 1 if done == 1 else max(self._state.share, self._first_share + (1 - self._first_share) * done)

    def seconds_left(self) -> float | None:
        if not self._recipe.steps:
            return max(self._budget_left(), 0)
        if self._state.step == self._first_step:
            return None
        return max(self._recipe.steps - self._state.step, 0) * self._step_seconds()

    def scored_images(self) -> int:
        """How many a validation may score. A short training is not kept waiting by a large set."""
        if self._validation_seconds is not None:  # The same each time, so that the scores compare.
            return self._scorable
        state = self._state
        steps = self._recipe.steps or (state.step / state.share if state.share else 0)
        return min(self._scorable, max(_FEWEST_SCORED, int(steps * self._recipe.batch / _LEARNT_PER_SCORED)))

    def validation_is_due(self) -> bool:
        share = self._state.share
        in_turn = int(share * _VALIDATIONS) > int(self._validated_share * _VALIDATIONS)
        if self._recipe.steps:
            cost = self._validation_steps() / self._recipe.steps
            return in_turn and share - self._validated_share > _STEPS_APART * cost and 1 - share > 2 * cost
        in_time = self._budget_left() > 2 * self._closing_seconds()
        return in_turn and in_time and time.monotonic() >= self._next_validation

    def checkpoint_is_due(self) -> bool:
        return time.monotonic() >= self._next_checkpoint

    @contextmanager
    def validating(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._scorable = self.scored_images()
        self._validation_seconds = time.monotonic() - start
        self._validated_share = self._state.share
        self._next_validation = start + self._validation_seconds / _VALIDATION_SHARE

    @contextmanager
    def saving(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._saving_seconds = time.monotonic() - start
        self._next_checkpoint = start + max(_CHECKPOINT_SECONDS, self._saving_seconds / _CHECKPOINT_SHARE)

    def _budget_left(self) -> float:
        return 60 * (self._recipe.minutes or 0) - self.seconds()

    def _step_seconds(self) -> float:
        return (time.monotonic() - self._began) / (self._state.step - self._first_step)

    def _validation_steps(self) -> float:
        return _VALIDATION_COST * self.scored_images() / self._recipe.batch

    def _closing_seconds(self) -> float:
        validation = self._validation_seconds or self._validation_steps() * self._step_seconds()
        return 1.5 * validation + 2 * self._saving_seconds + self._step_seconds() + _CLOSING_SECONDS
