"""A fit or calibration whose GPU runs out of memory is repeated on the CPU."""

import pytest
import torch

from spheroid.core.calibration import calibrate
from spheroid.core.device import HOST
from spheroid.core.fitting import fit
from spheroid.core.fitting.cloud import ScaledCloud
from spheroid.core.fitting.synthetic import make_cloud


@pytest.fixture
def failing_gpu(monkeypatch):
    """Return a function that fakes an Apple GPU which raises `error` when points are sent to it."""

    def install(error):
        uploads, batch = [], ScaledCloud.batch

        def failing_batch(self, rows, dtype, device=HOST):
            if device != HOST:
                uploads.append(device)
                raise error
            return batch(self, rows, dtype)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
        monkeypatch.setattr(ScaledCloud, "batch", failing_batch)
        # Without a GPU, torch cannot move even the few indices that go there before the points.
        to = torch.Tensor.to

        def staying(self, *places, **options):
            return self if places == (torch.device("mps"),) else to(self, *places, **options)

        monkeypatch.setattr(torch.Tensor, "to", staying)
        return uploads

    return install


@pytest.mark.parametrize("compute", [fit, calibrate])
@pytest.mark.parametrize(
    "error",
    [RuntimeError("MPS backend out of memory (MPS allocated: 9.06 GB)"), torch.OutOfMemoryError("CUDA")],
)
def test_the_cpu_gives_its_own_result(failing_gpu, compute, error):
    points = make_cloud(outlier_share=0.1, axis_ratio=1.3).points
    expected = compute(points, device="cpu").to_dict()
    uploads = failing_gpu(error)
    assert compute(points, device="mps").to_dict() == expected
    assert len(uploads) == 1


@pytest.mark.parametrize("compute", [fit, calibrate])
def test_other_errors_are_not_hidden(failing_gpu, compute):
    failing_gpu(RuntimeError("the device was lost"))
    with pytest.raises(RuntimeError, match="was lost"):
        compute(make_cloud(axis_ratio=1.3).points, device="mps")
