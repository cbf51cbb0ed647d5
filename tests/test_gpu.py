"""The GPU gives the CPU's answers. These need only torch, NumPy and SciPy, and skip without CUDA."""

import numpy as np
import pytest
import torch

from spheroid.core import sphere
from spheroid.core.calibration import calibrate
from spheroid.core.fitting import ellipsoid_distance, fit, fit_many
from spheroid.core.fitting.options import SHAPE_NAMES
from spheroid.core.fitting.synthetic import make_cloud

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def assert_same_fit(first, second, tolerance=1e-5):
    assert (first.shape.name, first.reliable) == (second.shape.name, second.reliable)
    np.testing.assert_allclose(first.shape.mesh(8)[0], second.shape.mesh(8)[0], rtol=0, atol=tolerance)
    np.testing.assert_allclose(first.inlier_probability, second.inlier_probability, atol=1000 * tolerance)
    assert first.sigma == pytest.approx(second.sigma, rel=1000 * tolerance)


def boxes(count, seed, dtype=torch.float64):
    values = np.random.default_rng(seed).uniform(
        [-180, -90, 2, 2, -180], [180, 90, 150, 150, 180], (count, 5)
    )
    return torch.from_numpy(values).to(dtype)


@pytest.mark.parametrize("shape", SHAPE_NAMES)
def test_each_shape_is_fitted_alike_and_repeatably(shape):
    points = make_cloud(shape, count=50_000, outlier_share=0.5, offset=1e6).points
    points[::1000] = np.nan
    found = fit(points, shape, device="cuda")
    assert_same_fit(found, fit(points, shape, device="cpu"))
    assert found.to_dict() == fit(points, shape, device="cuda").to_dict()


def test_several_weighted_shapes_are_found_alike_in_a_tensor_on_the_gpu():
    scenes = [make_cloud(name, count=60_000, offset=6, seed=i) for i, name in enumerate(["cone", "sphere"])]
    points = torch.from_numpy(np.concatenate([scene.points for scene in scenes])).float()
    weights = torch.from_numpy(np.random.default_rng(0).uniform(0.5, 1, len(points)))
    on_gpu = fit_many(points.cuda(), 2, "auto", weights=weights.cuda(), device="cuda")
    assert {each.shape.name for each in on_gpu} == {"cone", "sphere"}
    for pair in zip(on_gpu, fit_many(points, 2, "auto", weights=weights, device="cpu"), strict=True):
        assert_same_fit(*pair)


def test_the_template_method_ends_within_its_own_tolerance():
    points = make_cloud(count=2000, outlier_share=0.2).points
    on_gpu, on_cpu = (fit(points, method="template", device=device).shape for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu.semi_axes, on_cpu.semi_axes, atol=0.02)
    np.testing.assert_allclose(on_gpu.center, on_cpu.center, atol=0.02)


def test_a_fit_goes_on_on_the_cpu_when_the_gpu_is_full():
    points = make_cloud(count=300_000, outlier_share=0.5).points
    torch.cuda.empty_cache()
    failures = torch.cuda.memory_stats().get("num_ooms", 0)
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        found = fit(points, device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures
    assert_same_fit(found, fit(points, device="cpu"))


def test_distances_are_alike():
    points = torch.from_numpy(np.random.default_rng(0).normal(size=(5000, 3)))
    on_gpu, on_cpu = (ellipsoid_distance(each, [0, 0.1, 0], [3, 1, 0.2]) for each in (points.cuda(), points))
    assert on_gpu[0].is_cuda
    torch.testing.assert_close(on_gpu, on_cpu, check_device=False)


def test_calibration_is_alike():
    samples = make_cloud(count=5000, outlier_share=0.1, axis_ratio=1.3).points
    on_gpu, on_cpu = (calibrate(samples, device=device) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu.offset, on_cpu.offset, atol=1e-5)
    np.testing.assert_allclose(on_gpu.matrix, on_cpu.matrix, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("measure", [sphere.iou, sphere.intersection, sphere.gldl_loss])
def test_box_measures_and_their_gradients_are_alike(measure, dtype):
    def run(device):
        predicted = boxes(20_000, 0, dtype).to(device).requires_grad_()
        values = measure(predicted, boxes(20_000, 1, dtype).to(device))
        values.sum().backward()
        assert values.device.type == device
        return values, predicted.grad

    torch.testing.assert_close(run("cuda"), run("cpu"), check_device=False)


def test_boxes_that_share_sides_overlap_exactly():
    whole = boxes(20_000, 0).cuda()
    narrow = whole * whole.new_tensor([1, 1, 0.5, 1, 1])
    torch.testing.assert_close(sphere.iou(whole, whole), torch.ones_like(whole[:, 0]))
    torch.testing.assert_close(sphere.iou(whole, narrow), sphere.area(narrow) / sphere.area(whole))


def test_the_matrix_and_suppression_are_alike():
    many = boxes(3000, 0) * torch.tensor([1, 1, 0.3, 0.3, 1])
    scores = torch.from_numpy(np.random.default_rng(0).random(len(many)))
    matrix = sphere.pairwise_iou(many.cuda(), many[:300].cuda())
    torch.testing.assert_close(matrix.cpu(), sphere.pairwise_iou(many, many[:300]))
    for threshold in 0.3, 0.5:
        kept = sphere.nms(many.cuda(), scores.cuda(), threshold)
        assert kept.tolist() == sphere.nms(many, scores, threshold).tolist()


@pytest.mark.parametrize(
    "assign", [sphere.assign_by_iou, sphere.assign_by_iou_atss, sphere.assign_by_gldl_atss]
)
def test_anchors_are_assigned_alike(assign):
    levels = [sphere.anchor_grid(rows, 2 * rows, [720 / rows], dtype=torch.float64) for rows in (32, 16, 8)]
    targets = boxes(30, 0) * torch.tensor([1, 0.9, 0.4, 0.4, 1])
    on_gpu = assign([level.cuda() for level in levels], targets.cuda())
    assert (on_gpu >= 0).any()
    assert on_gpu.tolist() == assign(levels, targets).tolist()


def test_views_are_alike():
    image = torch.from_numpy(np.random.default_rng(0).integers(256, size=(64, 128, 3), dtype=np.uint8))
    on_gpu = sphere.tangent_views(image.cuda(), boxes(5, 0).cuda(), 32, 32)
    on_cpu = sphere.tangent_views(image, boxes(5, 0), 32, 32)
    torch.testing.assert_close(on_gpu.cpu(), on_cpu, atol=0.1, rtol=0)
