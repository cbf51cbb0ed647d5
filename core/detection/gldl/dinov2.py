"""The frozen DINOv2 backbone (Oquab et al., 2023): a panorama's patch features, and a cache of them."""

import hashlib
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor

from spheroid.core.detection.download import DINOV2, download_model
from spheroid.core.detection.gldl.network import IMAGE_MEAN, IMAGE_STD
from spheroid.core.detection.transformers_model import silenced_transformers
from spheroid.core.errors import InputError
from spheroid.core.io.atomic import replacing
from spheroid.core.progress import Progress

STRIDE = 16
"""The side of a patch, in pixels of the panorama."""

_TILE_ROWS, _TILE_COLUMNS = 32, 16  # in patches; the cost of attention grows with the square of a tile's area
_TILE_MARGIN = 2  # patches of context, whose own features are dropped


class Dinov2:
    """DINOv2 on overlapping tiles of the equirectangular image, which wrap round in longitude."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import Dinov2Model

        try:
            with silenced_transformers():
                model = Dinov2Model.from_pretrained(folder, local_files_only=True, use_safetensors=True)
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(
                f"{folder}: the downloaded model is damaged. Delete {folder.parents[1]} to download it again."
            ) from error
        self._model, self._device = model.to(device).eval(), device
        self.channels: int = 2 * model.config.hidden_size

    @torch.no_grad()
    def __call__(self, panorama: Tensor) -> Tensor:
        """Return float16 features `(H / STRIDE, W / STRIDE, channels)` of an image `(3, H, W)`, 0 to 255."""
        patch, margin = self._model.config.patch_size, _TILE_MARGIN
        rows, columns = (side // STRIDE for side in panorama.shape[1:])
        mean, std = torch.tensor([IMAGE_MEAN, IMAGE_STD], device=self._device)[..., None, None]
        pixels = (panorama.to(self._device) - mean) / std
        pixels = F.interpolate(pixels[None], (rows * patch, columns * patch), mode="bilinear")
        pixels = F.pad(pixels, (margin * patch, margin * patch, 0, 0), mode="circular")
        bands = []
        for top in range(0, rows, _TILE_ROWS):
            above = min(top, margin)
            band = pixels[:, :, (top - above) * patch : (top + _TILE_ROWS + margin) * patch]
            tiles = band.unfold(3, (min(_TILE_COLUMNS, columns) + 2 * margin) * patch, _TILE_COLUMNS * patch)
            features = (self._tile_features(tile) for tile in tiles.unbind(3))
            bands.append(
                torch.cat([each[above : above + _TILE_ROWS, margin:-margin] for each in features], 1)
            )
        return torch.cat(bands).half()

    def _tile_features(self, tile: Tensor) -> Tensor:
        """Return the normalised outputs of the middle and the last layer. The first has the finer detail."""
        layers = self._model(tile, output_hidden_states=True).hidden_states
        tokens = torch.stack([layers[len(layers) // 2], layers[-1]], dim=2)[0, 1:]  # without the class token
        rows = tile.shape[2] // self._model.config.patch_size
        return F.layer_norm(tokens, tokens.shape[-1:]).view(rows, -1, self.channels)


class FeatureCache:
    """A backbone that computes each image's features once, and keeps them in the files of a folder."""

    def __init__(self, backbone: Dinov2, folder: Path) -> None:
        self._backbone, self._folder, self.channels = backbone, folder, backbone.channels

    def __call__(self, panorama: Tensor) -> Tensor:
        """Return the backbone's features of the image, on the CPU."""
        return self.read(self.add(panorama))

    def add(self, panorama: Tensor) -> Path:
        """Compute the image's features unless they are there already, and return their file."""
        path = self._folder / f"{hashlib.sha256(panorama.cpu().contiguous().numpy().data).hexdigest()}.npy"
        if not path.exists():
            features = self._backbone(panorama).cpu().numpy()
            try:
                with replacing(path) as scratch, scratch.open("wb") as file:
                    np.save(file, features)
            except InputError as error:
                raise InputError(f"{error} Set TMPDIR to a folder with room for the features.") from error
        return path

    def read(self, path: Path) -> Tensor:
        """Return the features in a file that `add` returned."""
        return torch.from_numpy(np.load(path))


def load_dinov2(device: torch.device, progress: Progress) -> Dinov2:
    """Load the backbone, which is downloaded on first use."""
    return Dinov2(download_model(DINOV2, progress, ("config.json",)), device)
