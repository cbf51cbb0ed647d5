"""What a set of directions can tell about a calibration, whatever the values measured there.

A small change of calibration changes the length of a sample in direction u by a quadratic in u. A model is
determined where every such change that it allows would show in the directions seen.
"""

from itertools import combinations

import numpy as np
from scipy.linalg import eigh

from spheroid.core.records.arrays import Floats

_TYPICAL_SOFT_IRON = 0.05


def breadth(directions: Floats, weights: Floats, parameters: int) -> float:
    """How far, in radians, unit `directions` are from a set that leaves the model of that size undetermined.

    For a ring, or for too few poses, this is merely the noise, however many samples there are. Standard
    errors would take that noise for information. A whole sphere has 0.41 under the full model.
    """
    forms = _forms(directions.shape[1])[1:parameters]
    values, gradients = length_changes(directions)[:, 1:parameters], _gradients(forms, directions)
    weights = weights / weights.sum()
    values -= weights @ values
    signal = (values.T * weights) @ values
    noise = np.einsum("n,npi,nqi->pq", weights, gradients, gradients, optimize=True)
    return float(np.sqrt(max(eigh(signal, noise + 1e-9 * np.eye(len(forms)), eigvals_only=True)[0], 0)))


def offset_leak(directions: Floats, weights: Floats, parameters: int) -> Floats:
    """`(D,)` in radii: how far typical soft iron that the model leaves out would move its offset."""
    size = directions.shape[1]
    values = length_changes(directions) * np.sqrt(weights)[:, None]
    absorbed = np.linalg.lstsq(values[:, :parameters], values[:, parameters:])[0]
    leak: Floats = _TYPICAL_SOFT_IRON * np.linalg.norm(absorbed[1 : 1 + size], axis=1)
    return leak


def length_changes(directions: Floats) -> Floats:
    """`(N, P)`: how each parameter changes the length. A simpler model has only the first few."""
    lifted = np.column_stack([directions, np.ones(len(directions))])
    changes: Floats = (np.tensordot(lifted, _forms(directions.shape[1]), (1, 1)) @ lifted[:, :, None])[..., 0]
    return changes


def _forms(size: int) -> Floats:
    """Symmetric matrices over (u, 1), simplest first: scale, offsets, stretches, shears."""
    basis = np.eye(size + 1)
    axes, one = basis[:size], basis[size]
    stretches = [np.diag(axes[i] - axes[:i].mean(axis=0)) * (2 * i / (i + 1)) ** 0.5 for i in range(1, size)]
    shears = [2 * np.outer(a, b) for a, b in combinations(axes, 2)]
    forms = np.array([np.outer(one, one), *(np.outer(axis, one) for axis in axes), *stretches, *shears])
    symmetric: Floats = (forms + forms.mT) / 2
    return symmetric


def _gradients(forms: Floats, directions: Floats) -> Floats:
    """`(N, P, D)`: of each form, along the sphere."""
    gradients: Floats = 2 * (np.tensordot(directions, forms[:, :-1, :-1], (1, 1)) + forms[:, -1, :-1])
    gradients -= (gradients @ directions[:, :, None]) * directions[:, None]
    return gradients
