"""An ordinary object detector from the transformers library, for flat pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spheroid.core.detection.download import quiet
from spheroid.core.detection.lifting import Rectangles
from spheroid.core.errors import InputError

_LOWEST_SCORE = 0.01
_UNUSED_LABEL = "N/A"  # fills the gaps in COCO's class numbers


class PretrainedNetwork:
    def __init__(self, folder: Path, device: torch.device) -> None:
        with _quiet_transformers():
            self._processor, model = _load(folder)
        self._model = model.to(device, memory_format=torch.channels_last).eval()
        self.device = device
        names = model.config.id2label
        self.labels = tuple(str(names.get(index, _UNUSED_LABEL)) for index in range(max(names) + 1))
        self._used = torch.tensor([label != _UNUSED_LABEL for label in self.labels], device="cpu")

    @torch.inference_mode()
    def __call__(self, pictures: Tensor) -> list[Rectangles]:
        count, height, width, _ = pictures.shape
        with quiet("transformers"):
            pixels = self._processor(
                images=pictures.permute(0, 3, 1, 2),
                input_data_format="channels_first",
                # A model that names both sides needs just that size. The others would only enlarge the view.
                do_resize=bool(self._processor.size.get("height")),
                do_pad=False,
                return_tensors="pt",
            )["pixel_values"]
            outputs = self._model(pixel_values=pixels.to(self.device, memory_format=torch.channels_last))
            results = self._processor.post_process_object_detection(
                outputs, threshold=_LOWEST_SCORE, target_sizes=[(height, width)] * count
            )
        size = torch.tensor([width, height] * 2, device="cpu")
        found = []
        for result in results:
            edges, scores, classes = (result[key].cpu() for key in ("boxes", "scores", "labels"))
            used = self._used[classes]
            found.append(Rectangles(edges[used].double() / size, scores[used].double(), classes[used]))
        return found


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
