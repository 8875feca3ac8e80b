"""How many independent cases a score rests on, which sets the width of its interval."""

import numpy as np
from scipy.special import stdtrit

from ..base.tally import Z_95
from ..datasets.source import Sample

TIME_BLOCKS = 20
# Each fold's rows train the other folds' models, so their mistakes are not independent. That adds
# a share to the variance, and more where the models learn from fewer units than the score has
# cases. Both figures are from simulation.
SHARED_TRAINING = 0.3
MOST_CASES_A_UNIT = 2.5


def independent_cases(sample: Sample, right: np.ndarray, cases: float, refitted: bool) -> float:
    clusterings = [] if (units := sample.units) is None else [units]
    if sample.source.times is not None:  # neighbours in time are alike
        ranks = np.unique(sample.source.times[sample.positions], return_inverse=True)[1]
        if (count := ranks.max() + 1) >= TIME_BLOCKS // 2:
            clusterings.append(ranks * min(TIME_BLOCKS, count) // count)
    fewest = min([cases, *(_in_clusters(own, right, sample.each) for own in clusterings)])
    cases_a_unit = 1.0 if units is None else fewest / float(units.max() + 1)
    return fewest / (1 + refitted * SHARED_TRAINING * min(max(cases_a_unit, 1), MOST_CASES_A_UNIT))


def _in_clusters(clusters: np.ndarray, right: np.ndarray, weights: np.ndarray) -> float:
    """The sample size that has the variance seen between clusters, less for so few of them."""
    count, share = clusters.max() + 1, np.average(right, weights=weights)
    deviations = np.bincount(clusters, weights * (right - share)) / weights.sum()
    if count < 2 or right.all() or not right.any():  # nothing to judge by: a cluster is one case
        return float(count)
    variance = max(np.square(deviations).sum() * count / (count - 1), 1e-300)
    return float(share * (1 - share) / variance * (Z_95 / stdtrit(count - 1, 0.975)) ** 2)
