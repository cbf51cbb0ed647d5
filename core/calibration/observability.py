"""How well a set of directions determines a calibration, whatever the values measured there.

A small change of calibration changes the length of a sample in direction u by a quadratic in u. A model is
observable where every such change that it allows would show in the directions seen.
"""

from itertools import combinations

import numpy as np
from scipy.linalg import eigh

from spheroid.core.records.arrays import Floats

_TYPICAL_SOFT_IRON = 0.05


def observability(directions: Floats, weights: Floats, parameters: int) -> float:
    """Return how far, in radians, unit `directions` `(N, D)` are from a set that leaves a model undetermined.

    The model has `parameters` parameters. A whole sphere gives 0.41 under the full model. A ring, or too few
    poses, gives merely the noise, however many samples there are; standard errors would take that noise for
    information.
    """
    forms = quadratic_forms(directions.shape[1])[1:parameters]
    values, gradients = length_changes(directions)[:, 1:parameters], _gradients(forms, directions)
    weights = weights / weights.sum()
    values -= weights @ values
    signal = (values.T * weights) @ values
    noise = np.einsum("n,npi,nqi->pq", weights, gradients, gradients, optimize=True)
    return float(np.sqrt(max(eigh(signal, noise + 1e-9 * np.eye(len(forms)), eigvals_only=True)[0], 0)))


def omitted_variable_bias(directions: Floats, weights: Floats, parameters: int) -> Floats:
    """Return the offset's bias `(D,)`, over the radius, from typical soft iron that the model leaves out."""
    size = directions.shape[1]
    values = length_changes(directions) * np.sqrt(weights)[:, None]
    absorbed = np.linalg.lstsq(values[:, :parameters], values[:, parameters:])[0]
    offset_bias: Floats = _TYPICAL_SOFT_IRON * np.linalg.norm(absorbed[1 : 1 + size], axis=1)
    return offset_bias


def length_changes(directions: Floats) -> Floats:
    """Return the derivatives `(N, P)` of the calibrated length by each parameter, at unit `directions`.

    A simpler model has only the first few columns.
    """
    lifted = np.column_stack([directions, np.ones(len(directions))])
    changes: Floats = (
        np.tensordot(lifted, quadratic_forms(directions.shape[1]), (1, 1)) @ lifted[:, :, None]
    )[..., 0]
    return changes


def quadratic_forms(size: int) -> Floats:
    """Return a symmetric matrix over (u, 1) for each parameter: scale, offsets, stretches, then shears."""
    basis = np.eye(size + 1)
    axes, one = basis[:size], basis[size]
    stretches = [np.diag(axes[i] - axes[:i].mean(axis=0)) * (2 * i / (i + 1)) ** 0.5 for i in range(1, size)]
    shears = [2 * np.outer(a, b) for a, b in combinations(axes, 2)]
    forms = np.array([np.outer(one, one), *(np.outer(axis, one) for axis in axes), *stretches, *shears])
    symmetric: Floats = (forms + forms.mT) / 2
    return symmetric


def _gradients(forms: Floats, directions: Floats) -> Floats:
    """Return the gradient `(N, P, D)` of each form along the sphere, at unit `directions`."""
    gradients: Floats = 2 * (np.tensordot(directions, forms[:, :-1, :-1], (1, 1)) + forms[:, -1, :-1])
    gradients -= (gradients @ directions[:, :, None]) * directions[:, None]
    return gradients
