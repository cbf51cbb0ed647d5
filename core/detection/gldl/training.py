"""Training a detector: the preparations, and the run of steps, validations and checkpoints."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from spheroid.core import sphere
from spheroid.core.detection.gldl import storage
from spheroid.core.detection.gldl.batches import Batches
from spheroid.core.detection.gldl.data import (
    Examples,
    Images,
    Reader,
    check_images,
    labels_of,
    load_examples,
    read_for_training,
    split,
)
from spheroid.core.detection.gldl.detector import TrainedDetector
from spheroid.core.detection.gldl.folder import check_output
from spheroid.core.detection.gldl.losses import detection_loss
from spheroid.core.detection.gldl.network import Network
from spheroid.core.detection.gldl.optimizer import Optimizer
from spheroid.core.detection.gldl.options import TrainOptions
from spheroid.core.detection.gldl.recipe import choose_recipe, continued
from spheroid.core.detection.gldl.reports import Report, Reporter, Summary
from spheroid.core.detection.gldl.schedule import Schedule
from spheroid.core.detection.gldl.settings import Settings
from spheroid.core.detection.gldl.state import State, fingerprint, read_state
from spheroid.core.detection.gldl.team import Team, joining
from spheroid.core.detection.gldl.validation import best_threshold
from spheroid.core.detection.merging import select_boxes
from spheroid.core.detection.options import DetectOptions
from spheroid.core.device import describe_device
from spheroid.core.errors import CancelledError, InputError
from spheroid.core.phrases import counted

_LOSS_SECONDS = 0.25  # Reading the loss makes a GPU wait.
_LEAST_AP50 = 0.2


def train(
    images: Images,
    output: Path,
    options: TrainOptions | None = None,
    report: Reporter = lambda _: None,
    *,
    overwrite: bool = False,
    resume: bool = False,
    read: Reader = read_for_training,
    started: float | None = None,
) -> Summary:
    """Trains on the boxes of each image, and saves the model in the folder `output`.

    `read` is called from several threads. `started` is the `time.monotonic()`
    from which the minutes count.
    """
    started = started or time.monotonic()
    options, output = options or TrainOptions(), Path(output).expanduser()
    check_output(output, overwrite=overwrite, resume=resume)
    check_images(images, read)
    with joining(options.device) as team:
        if resume:
            state, weights = _resumed(output, images, options), None
        else:
            state, weights = _begun(images, options, read, team, report)
        examples = load_examples(
            images, read, state.recipe.width, lambda _, message: report(Report(state.share, message))
        )
        run = _Run(examples, state, output, team, report, started)
        if resume:
            storage.restore_checkpoint(output, run.network, run.optimizer)
        elif weights:
            run.network.backbone.load_state_dict(weights)
        return run.complete()


def _begun(
    images: Images, options: TrainOptions, read: Reader, team: Team, report: Reporter
) -> tuple[State, dict[str, Tensor] | None]:
    recipe, weights, failure = choose_recipe(options, images, read, team.device.type, team.size), None, None
    if recipe.pretrained:
        report(Report(0, f"Fetching the weights of {recipe.backbone}"))
        try:
            weights = storage.imagenet_weights(recipe.backbone)
        except InputError as error:
            failure = error
    if team.highest(failure is not None)[0]:
        cause = str(failure or "Another process has no pretrained weights.")
        if options.backbone != "auto":
            raise InputError(f"{cause} Add --no-pretrained to start from scratch.") from failure
        report(Report(0, f"{cause} The tiny backbone is used instead.", note=True))
        return _begun(images, replace(options, backbone="tiny"), read, team, report)
    return State(recipe=recipe, labels=labels_of(images), images=fingerprint(images)), weights


def _resumed(output: Path, images: Images, options: TrainOptions) -> State:
    state = read_state(output)
    try:
        if state.images != fingerprint(images) or state.labels != labels_of(images):
            raise InputError("its training began with other images or classes")
        state.recipe = continued(state.recipe, options)
    except InputError as error:
        raise InputError(f"{output}: cannot be resumed: {error}.") from error
    return state


class _Run:
    def __init__(
        self, examples: Examples, state: State, output: Path, team: Team, report: Reporter, started: float
    ) -> None:
        self._examples, self._state, self._output, self._team = examples, state, output, team
        self._reporter = report
        recipe = self._recipe = state.recipe
        self._taught, self._held_out = split(examples, recipe.validation, recipe.seed)
        self._scorable = self._held_out or [
            index for index in self._taught if any(not box.crowd for box in examples.boxes[index])
        ]
        self._batches = Batches(examples, self._taught, recipe, team.device)
        self._schedule = Schedule(state, started, len(self._scorable))
        self._preparing_seconds = self._schedule.seconds() - state.seconds
        self._settings = Settings(
            labels=examples.labels,
            backbone=recipe.backbone,
            width=recipe.width,
            rolled=any(box.roll % 90 for boxes in examples.boxes for box in boxes),
            tilt=recipe.tilt,
        )
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(recipe.seed)
            self.network = Network(recipe.backbone, len(examples.labels), recipe.width)
        self.network.to(team.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = Optimizer(self.network, pretrained=recipe.pretrained)
        # float16 would need its loss scaled, and gains little on the GPUs that lack bfloat16.
        self._mixed = team.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

    def complete(self) -> Summary:
        self._report(self._plan(), note=True)
        self._save()  # Finds an output that cannot be written before any time is spent.
        try:
            with torch.backends.cudnn.flags(enabled=True, deterministic=self._recipe.steps is not None):
                self._learn()
            return self._finish()
        except (CancelledError, KeyboardInterrupt):
            self._save()
            raise
        except torch.OutOfMemoryError as error:
            raise InputError(
                f"The GPU has too little memory for batches of {self._recipe.batch} at a width of "
                f"{self._recipe.width}. Start again with --overwrite, and less of either."
            ) from error

    def _learn(self) -> None:
        state, schedule, team = self._state, self._schedule, self._team
        shared = team.sharing(self.network)
        losses: list[Tensor] = []
        next_loss, cancelled = 0.0, None
        while True:
            state.share, stop = team.highest(schedule.share(), cancelled is not None)
            if stop:
                raise cancelled or CancelledError
            if state.share >= 1:
                return
            losses.append(self._step(shared))
            loss = None
            if time.monotonic() >= next_loss or state.step == self._recipe.steps:
                loss, next_loss = torch.stack(losses).mean().item(), time.monotonic() + _LOSS_SECONDS
                losses.clear()
            try:
                self._report(f"Step {state.step}", loss=loss)
                if team.leads and schedule.validation_is_due():
                    self._validate()
            except CancelledError as error:
                cancelled = error
            if schedule.checkpoint_is_due():
                self._save()

    def _step(self, shared: torch.nn.Module) -> Tensor:
        batch = self._batches.make(self._state.step * self._team.size + self._team.rank, self._state.share)
        with torch.autocast(self._team.device.type, torch.bfloat16, enabled=self._mixed):
            logits, offsets = shared(batch.panoramas)
        loss = detection_loss(logits, offsets, batch, self._recipe.loss)
        loss.backward()
        self.optimizer.step(self._state.share)
        self._state.step += 1
        return loss.detach()

    def _validate(self) -> tuple[sphere.Evaluation, float]:
        """The AP of what `spheroid detect` finds at any score, and the best lowest score."""
        detector = TrainedDetector(self.network.eval(), self._settings, self._team.device)
        scored = self._scorable[: self._schedule.scored_images()]
        truth, found = [self._examples.boxes[index] for index in scored], []
        try:
            with self._schedule.validating():
                for index in scored:
                    self._report("Validating")
                    findings = detector.find(self._examples.pixels[index], "standard")
                    found.append(select_boxes(findings, DetectOptions(min_score=0)))
                result, threshold = sphere.average_precision(truth, found), best_threshold(truth, found)
        finally:
            self.network.train()
        self._report(f"Step {self._state.step}", ap50=result.ap50, ap=result.ap)
        return result, threshold

    def _finish(self) -> Summary:
        self._save()
        result, threshold = self._validate()
        summary = Summary(
            self._output,
            self._examples.labels,
            self._recipe.backbone,
            self._state.step,
            self._schedule.seconds(),
            len(self._taught),
            self._schedule.scored_images() if self._held_out else 0,
            result.ap,
            result.ap50,
            result.ap75,
            {label: curves.ap50 for label, curves in result.per_class.items()},
            tuple(self._warnings(result)),
        )
        kept = ("steps", "training_images", "validation_images", "ap", "ap50", "ap75")
        history = self._recipe.model_dump() | {name: getattr(summary, name) for name in kept}
        settings = self._settings.model_copy(update={"sure_score": threshold, "training": history})
        if self._team.leads:
            storage.write_model(self._output, self.network, settings)
        return summary

    def _warnings(self, result: sphere.Evaluation) -> Sequence[str]:
        warnings = []
        if not self._held_out:
            warnings.append(
                "No image was held out, so AP is that of training images. New ones will score less."
            )
        if self._recipe.minutes and self._preparing_seconds > 60 * self._recipe.minutes / 2:
            warnings.append(
                f"Reading the images and starting took {self._preparing_seconds:.0f} s, "
                "which is most of the time that was given. Give more minutes."
            )
        if result.ap50 < _LEAST_AP50:
            advice = "" if self._recipe.pretrained else " For photographs, choose a pretrained ResNet."
            warnings.append(f"The model finds little. It needs more training or more images.{advice}")
        return warnings

    def _plan(self) -> str:
        recipe, state = self._recipe, self._state
        start = f"Resuming after step {state.step} with" if state.step else "Training"
        processes = f" in {self._team.size} processes" if self._team.size > 1 else ""
        return (
            f"{start} the {recipe.backbone} backbone at {recipe.width} × {recipe.width // 2} on "
            f"{describe_device(str(self._team.device)).partition(' (')[0]}{processes}: "
            f"{counted(len(state.labels), 'class')}, {counted(len(self._taught), 'image')}, "
            f"{len(self._held_out)} held out, tilted by up to {recipe.tilt}°."
        )

    def _save(self) -> None:
        if self._team.leads:
            with self._schedule.saving():
                self._state.seconds = self._schedule.seconds()
                storage.write_checkpoint(self._output, self.network, self.optimizer, self._state)

    def _report(
        self,
        message: str,
        *,
        loss: float | None = None,
        ap50: float | None = None,
        ap: float | None = None,
        note: bool = False,
    ) -> None:
        state, left = self._state, self._schedule.seconds_left()
        self._reporter(Report(min(state.share, 1), message, state.step, loss, ap50, ap, left, note))
