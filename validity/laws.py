"""The package's hard laws, and one more with too many values to list every sample."""

import numpy as np
from scipy.stats import beta

from pacbayes.testing import LAWS as SMALL_LAWS
from pacbayes.testing import SPIKES, Law, bernoulli

__all__ = ["LAWS", "SMALL_LAWS", "SPIKES", "UNIT", "Law", "bernoulli"]

UNIT = (0.0, 1.0)
_POINTS = np.linspace(0.0, 1.0, 201)
_DENSITY = beta.pdf(_POINTS, 2, 18)
LAWS = (*SMALL_LAWS, Law("Beta(2, 18)", _POINTS, _DENSITY / _DENSITY.sum()))
