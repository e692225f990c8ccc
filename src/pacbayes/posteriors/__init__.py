"""The statistics of the ball posterior of Tolstikhin and Seldin (2013), ready for `bounds`.

Examples:
    >>> from pacbayes import posteriors
    >>> X, y = [[0.5], [-0.5], [1.0]], [0.2, -0.1, 0.1]
    >>> round(posteriors.ball_statistics(X, y, weights=[0.2], epsilon=0.05).risk, 4)
    0.0708
"""

from pacbayes.posteriors._ball import ball_density, ball_statistics, ball_theorem6, ball_theorem7
from pacbayes.posteriors._moments import GibbsStatistics

__all__ = ["GibbsStatistics", "ball_density", "ball_statistics", "ball_theorem6", "ball_theorem7"]
