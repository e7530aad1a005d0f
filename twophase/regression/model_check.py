"""Test a fit that relies on its model against the weighted one, which does not."""

import numpy as np
from scipy import linalg

from twophase.fitting.model import Model
from twophase.inference.joint_test import Test
from twophase.regression.estimator import Estimator, Solution

# A direction in which the two fits differ by less than this share of the weighted fit's
# variance is dominated by second-order noise, which would inflate the test.
_LEAST_SHARE = 0.02


class ModelCheck:
    """For the results of an estimator that relies on its model."""

    model: Model
    solution: Solution

    def check_model(self) -> Test:
        """Test this prior-corrected or maximum-likelihood fit against the weighted one.

        They agree if the model is right. If they differ, only the weighted fit still estimates
        what the whole cohort would have given.
        """
        model, domain = self.model, self.model.domain
        weighted = Estimator().checked_solution(model)
        if weighted.separation:
            raise ValueError("Under separation the fits cannot be compared. Merge levels first.")
        influence = weighted.influence(domain.weights)
        difference = domain.covariance(influence - self.solution.influence(domain.weights))
        shares, directions = linalg.eigh(difference, domain.covariance(influence))
        kept = shares > _LEAST_SHARE
        gaps = directions[:, kept].T @ (weighted.params - self.solution.params)
        note = (
            "A small p-value says that the model is wrong or omits a stratum variable. Then report "
            "the weighted fit, or extend the formula."
            if kept.any()
            else "The two fits coincide for this formula and design, so there is nothing to test."
        )
        title = f"Model check: {model.title} against the weighted fit"
        chi2, df = float(np.sum(gaps**2 / shares[kept])), domain.df + 1 - len(gaps)
        return Test.from_chi2(
            title, chi2, int(kept.sum()), df, [("Formula", model.formula)], [note]
        )
