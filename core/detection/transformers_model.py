"""Any object detector of the transformers library."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spheroid.core.detection.download import quiet
from spheroid.core.detection.lifting import Rectangles
from spheroid.core.detection.pretrained import LOWEST_SCORE, Answer
from spheroid.core.detection.speedups import sped_up
from spheroid.core.errors import InputError

_PROBE_PIXELS = 192


class TransformersModel:
    def __init__(self, folder: Path, device: torch.device) -> None:
        with _quiet_transformers():
            self._processor, model = _load(folder)
            self.names = {number: str(name) for number, name in model.config.id2label.items()}
            generator = torch.Generator().manual_seed(0)
            noise = torch.randint(
                256, (1, _PROBE_PIXELS, _PROBE_PIXELS, 3), generator=generator, device="cpu"
            )
            pixels = self._prepared(noise.byte())
            self.has_nothing_class = False

            def probe(candidate: torch.nn.Module) -> Tensor:
                logits: Tensor = candidate(pixel_values=pixels).logits
                self.has_nothing_class = logits.shape[-1] > len(self.names)
                return logits.flatten().sort().values  # Rounding may reorder the candidates.

            model = model.to(memory_format=torch.channels_last).eval()
            self._model = sped_up(model, probe, tiled=device.type == "cpu").to(device)

    def __call__(self, pictures: Tensor) -> Answer:
        with quiet("transformers"):
            answer: Answer = self._model(pixel_values=self._prepared(pictures).to(pictures.device))
        return answer

    def rectangles(self, answer: Answer, height: int, width: int) -> list[Rectangles]:
        with quiet("transformers"):
            results = self._processor.post_process_object_detection(
                answer, threshold=LOWEST_SCORE, target_sizes=[(height, width)] * len(answer.logits)
            )
        size = torch.tensor([width, height] * 2, device="cpu")
        return [Rectangles(each["boxes"].double() / size, each["scores"], each["labels"]) for each in results]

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
