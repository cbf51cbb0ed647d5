"""Loading and running any object detector of the transformers library."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spheroid.core.detection.backprojection import PlanarDetections
from spheroid.core.detection.download import silenced
from spheroid.core.detection.pretrained import MIN_SCORE, ModelOutput
from spheroid.core.errors import InputError

_PROBE_SHAPE = (1, 192, 192, 3)


class TransformersModel:
    """An `AutoModelForObjectDetection` and its image processor, as a `PretrainedModel`."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        with silenced_transformers():
            self._processor, model = _load_processor_and_model(folder)
        self.id2label = {key: str(label) for key, label in model.config.id2label.items()}
        self._model = model.to(device, memory_format=torch.channels_last).eval()
        # A config does not say whether there is a "no object" class, so count the logits of one image.
        with torch.no_grad():
            logits = self(torch.zeros(_PROBE_SHAPE, dtype=torch.uint8, device=device)).logits
        self.has_no_object_class = logits.shape[-1] > len(self.id2label)

    def __call__(self, images: Tensor) -> ModelOutput:
        """Run the model on uint8 images `(B, H, W, 3)` that are on its device."""
        with silenced("transformers"):
            output: ModelOutput = self._model(pixel_values=self._preprocess(images).to(images.device))
        return output

    def postprocess(self, output: ModelOutput, height: int, width: int) -> list[PlanarDetections]:
        """Return the detections in each image, as the model's image processor decodes them."""
        with silenced("transformers"):
            results = self._processor.post_process_object_detection(
                output, threshold=MIN_SCORE, target_sizes=[(height, width)] * len(output.logits)
            )
        size = torch.tensor([width, height] * 2, device="cpu")
        return [
            PlanarDetections(each["boxes"].double() / size, each["scores"], each["labels"])
            for each in results
        ]

    def _preprocess(self, images: Tensor) -> Tensor:
        """Return the model's normalised input `(B, 3, H, W)`."""
        pixels: Tensor = self._processor(
            images=images.permute(0, 3, 1, 2),
            input_data_format="channels_first",
            # Resize only for a model with a fixed input size. For the others it would only upsample.
            do_resize=bool(self._processor.size.get("height")),
            do_pad=False,
            return_tensors="pt",
        )["pixel_values"]
        return pixels.contiguous(memory_format=torch.channels_last)


def _load_processor_and_model(folder: Path) -> tuple[Any, Any]:
    """Load a folder's image processor and detector, without pickles, custom code or the network."""
    from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection
    from transformers.models.auto.modeling_auto import MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES

    for needed in ("config.json", "preprocessor_config.json", "*.safetensors"):
        if not any(folder.glob(needed)):
            raise InputError(f"{folder}: not a model that can be loaded: the folder has no {needed} file.")
    safe_options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    try:
        config = AutoConfig.from_pretrained(folder, **safe_options)
        if config.model_type not in MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES:
            raise ValueError(f"it is a {config.model_type} model, not an object detector")
        model, report = AutoModelForObjectDetection.from_pretrained(
            folder,
            config=config,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # reported below, with the missing ones
            # A model's config can name an attention kernel on the Hub, which would be remote code.
            attn_implementation=None,
            use_kernels=False,
            **safe_options,
        )
        if missing := sorted({*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])}):
            raise ValueError(
                f"its weights lack {len(missing)} of the detector's tensors, such as {missing[0]}"
            )
        return AutoImageProcessor.from_pretrained(folder, **safe_options), model
    except Exception as error:  # Each model class raises its own types for damaged files.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{folder}: the model cannot be loaded: {cause}.") from error


@contextmanager
def silenced_transformers() -> Iterator[None]:
    """Suppress the logs, warnings and progress bars of transformers and timm within the block."""
    from transformers.utils import logging

    had_bars = logging.is_progress_bar_enabled()
    with silenced("transformers"), silenced("timm"):
        logging.disable_progress_bar()
        try:
            yield
        finally:
            if had_bars:
                logging.enable_progress_bar()
