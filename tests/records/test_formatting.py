import math

import pytest

from spheroid.core.records.formatting import format_with_error


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (0.0123, ("1.235", "± 0.012")),
        (0.0996, ("1.23", "± 0.10")),
        (6.4e-5, ("1.234568", "± 0.000064")),
        (1.2e-6, ("1.2345679", "± 0.0000012")),
        (3e-16, ("1.234567890", "± 3e-16")),
        (42.4, ("1", "± 42")),
        (math.inf, ("1.23", "not fixed")),
        (math.nan, ("1.23", "")),
    ],
)
def test_a_value_has_the_digits_that_its_error_or_the_noise_warrants(error, shown):
    assert format_with_error(1.23456789, error, noise=0.5) == shown
