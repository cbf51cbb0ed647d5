"""An ordinary object detector from the transformers library, for flat pictures."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spheroid.core.detection.download import quiet
from spheroid.core.detection.lifting import Rectangles
from spheroid.core.detection.speedups import sped_up
from spheroid.core.detection.views import TOO_LITTLE_MEMORY
from spheroid.core.errors import InputError

_LOWEST_SCORE = 0.05
_MOST_IN_A_PICTURE = 100
_UNUSED_LABEL = "N/A"  # fills the gaps in COCO's class numbers
_PROBE_PIXELS = 192
# A softmax over the classes and "nothing" is sure of itself. Models that score each class apart are not.
_SURE_OF_SOFTMAX, _SURE_OF_SIGMOID = 0.8, 0.5


class PretrainedNetwork:
    def __init__(self, folder: Path, device: torch.device, unlearnt: Collection[str] = ()) -> None:
        """`unlearnt` are classes that the model's settings name, but that it was never shown."""
        with _quiet_transformers():
            self._processor, model = _load(folder)
            generator = torch.Generator().manual_seed(0)
            noise = torch.randint(
                256, (1, _PROBE_PIXELS, _PROBE_PIXELS, 3), generator=generator, device="cpu"
            )
            pixels = self._prepared(noise.byte())
            model = model.to(memory_format=torch.channels_last).eval()
            has_nothing_class = False

            def probe(candidate: torch.nn.Module) -> Tensor:
                nonlocal has_nothing_class
                logits: Tensor = candidate(pixel_values=pixels).logits
                has_nothing_class = logits.shape[-1] > model.config.num_labels
                return logits.flatten().sort().values  # Rounding may reorder the candidates.

            quick = sped_up(model, probe, tiled=device.type == "cpu")
        try:
            self._model = quick.to(device)
        except torch.OutOfMemoryError as error:
            raise InputError(TOO_LITTLE_MEMORY) from error
        self.device = device
        # Cards older than Volta have no quick half precision.
        self.half_precision = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)
        self.sure_score = _SURE_OF_SOFTMAX if has_nothing_class else _SURE_OF_SIGMOID
        names = model.config.id2label
        every = [str(names.get(index, _UNUSED_LABEL)) for index in range(max(names) + 1)]
        self.labels = tuple(label for label in every if label not in (_UNUSED_LABEL, *unlearnt))
        self._used = torch.tensor([label in self.labels for label in every], device="cpu")

    @torch.inference_mode()
    def __call__(self, pictures: Tensor) -> list[Rectangles]:
        count, height, width, _ = pictures.shape
        with quiet("transformers"):
            outputs = self._outputs(self._prepared(pictures).to(self.device))
            results = self._processor.post_process_object_detection(
                outputs, threshold=_LOWEST_SCORE, target_sizes=[(height, width)] * count
            )
        size = torch.tensor([width, height] * 2, device="cpu")
        places = self._used.cumsum(0) - 1
        found = []
        for result in results:
            edges, scores, classes = (result[key] for key in ("boxes", "scores", "labels"))
            order = scores.argsort(descending=True, stable=True)
            kept = order[self._used[classes[order]]][:_MOST_IN_A_PICTURE]
            found.append(Rectangles(edges.double() / size, scores.double(), places[classes]).rows(kept))
        return found

    def _prepared(self, pictures: Tensor) -> Tensor:
        pixels: Tensor = self._processor(
            images=pictures.permute(0, 3, 1, 2),
            input_data_format="channels_first",
            # A model that names both sides needs just that size. The others would only enlarge the view.
            do_resize=bool(self._processor.size.get("height")),
            do_pad=False,
            return_tensors="pt",
        )["pixel_values"]
        return pixels.contiguous(memory_format=torch.channels_last)

    def _outputs(self, pixels: Tensor) -> Any:
        """The model's answer, with its scores and boxes on the CPU in full precision."""
        with torch.autocast(self.device.type, torch.float16) if self.half_precision else nullcontext():
            outputs = self._model(pixel_values=pixels)
        outputs.logits, outputs.pred_boxes = outputs.logits.float().cpu(), outputs.pred_boxes.float().cpu()
        if self.half_precision and not (
            outputs.logits.isfinite().all() and outputs.pred_boxes.isfinite().all()
        ):
            self.half_precision = False  # This model overflows in it.
            return self._outputs(pixels)
        return outputs


def _load(folder: Path) -> tuple[Any, Any]:
    from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection
    from transformers.models.auto.modeling_auto import MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES

    for needed in ("config.json", "preprocessor_config.json", "*.safetensors"):
        if not any(folder.glob(needed)):
            raise InputError(f"{folder}: not a model that can be loaded: the folder has no {needed} file.")
    safely: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    try:
        config = AutoConfig.from_pretrained(folder, **safely)
        if config.model_type not in MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES:
            raise ValueError(f"it is a {config.model_type} model, not an object detector")
        model, report = AutoModelForObjectDetection.from_pretrained(
            folder,
            config=config,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # reported below, in our own words
            # A model's settings can name an attention kernel on the Hub, which would be remote code.
            attn_implementation=None,
            use_kernels=False,
            **safely,
        )
        if missing := sorted({*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])}):
            raise ValueError(
                f"its weights lack {len(missing)} of the detector's tensors, such as {missing[0]}"
            )
        return AutoImageProcessor.from_pretrained(folder, **safely), model
    except Exception as error:  # A damaged model fails in whatever way its own class happens to.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{folder}: the model cannot be loaded: {cause}.") from error


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    had_bars = logging.is_progress_bar_enabled()
    with quiet("transformers"), quiet("timm"):
        logging.disable_progress_bar()
        try:
            yield
        finally:
            if had_bars:
                logging.enable_progress_bar()
