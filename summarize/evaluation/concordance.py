"""How well one figure ranks summaries as another does, for measuring metrics and confidence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def concordance(guesses: NDArray[Any], truth: NDArray[Any]) -> float:
    """How often, in 100, the better of two summaries by `truth` has the higher guess.

    A tied guess counts half. Where `truth` is only true or false, this is the AUC.
    """
    better = truth[:, None] > truth
    return float(50 * (1 + np.sign(guesses[:, None] - guesses)[better].mean()))
