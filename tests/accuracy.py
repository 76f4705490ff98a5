"""What "matches" means for logits and other arrays of rows. docs/architecture.md has the table of bounds."""

import numpy as np

FLOAT_BOUND, INT8_BOUND = 1e-2, 5e-2
# Rounding to int8 is noise, so the unluckiest of a thousand rows lies well above their mean.
INT8_ROW_BOUND = 3 * INT8_BOUND


def row_errors(out, expected):
    """Each row's relative error in the 2-norm. A row is the last axis, which for logits is one token's."""
    assert np.shape(out) == np.shape(expected) and np.size(out)
    out, expected = np.atleast_2d(np.float64(out), np.float64(expected))
    return np.linalg.norm(out - expected, axis=-1) / np.linalg.norm(expected, axis=-1)


def worst_row_error(out, expected):
    return row_errors(out, expected).max()


def assert_matches(out, expected, bound=FLOAT_BOUND, note=""):
    """Bounds every row, since a few wrong ones would hide in the error of many."""
    errors = row_errors(out, expected)
    row_bound = INT8_ROW_BOUND if bound == INT8_BOUND else bound
    assert errors.max() <= row_bound, f"row {errors.argmax()} of {errors.size} is off by {errors.max():.2g} {note}"
    whole = worst_row_error(np.ravel(out), np.ravel(expected))
    assert whole <= bound, f"the rows together are off by {whole:.2g} {note}"
