"""What a model's scores would be for the whole cohort: the best auxiliaries to rake on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from twophase.arrays import Array, cross_product, group_means, group_sums, ratio, renumber
from twophase.data.columns import Columns, as_numbers, code, take
from twophase.design.cohort_variables import CohortVariables
from twophase.design.known import cohort_subgroup
from twophase.design.parts import Cohort
from twophase.design.schemes.clusters import SampledUnits
from twophase.design.schemes.scheme import Scheme
from twophase.estimators.families import Logistic
from twophase.estimators.raking import Auxiliaries, CohortValues
from twophase.formula.encoder import Encoder
from twophase.formula.formula import complete_rows
from twophase.formula.response import Response
from twophase.limits import check_matrix

# From the columns of some rows, a function of their model matrix and offset that gives the scores.
Scorer = Callable[[Columns], Callable[[Array, Array | float], Array]]

_BLOCK = 12_000  # rows at a time, which then stay in the processor's cache
_ROUGH_DRAWS, _DRAWS = 4, 20
_RIDGE = 3.0  # times the coefficients over the people sampled, so it fades in a large sample


def glm_scorer(
    response: Response, family: Logistic, params: Array, columns: Columns
) -> Callable[[Array, Array | float], Array]:
    y = response.read(columns)
    return lambda x, offset: (x.T * family.moments(y, x @ params + offset).score).T


def _averaged(
    encoder: Encoder, scorer: Scorer, known: Columns, draws: Iterable[Columns], size: int
) -> Array:
    """The mean score over completions, or 0 where the model cannot code a row.

    What reads only the `known` columns is worked out once.
    """
    formula = encoder.formula
    terms = [*formula.factors.values(), *formula.offsets]
    fixed = [each.code for each in terms if set(each.columns) <= set(known)]
    changing = [each.code for each in terms if each.code not in fixed]
    shared, is_foreign = encoder.tolerant_values(known, fixed)
    of_outcome = [each for each in formula.expressions if each not in terms]
    is_outcome_known = all(set(each.columns) <= set(known) for each in of_outcome)
    scores_of = scorer(known) if is_outcome_known else None
    total, count = np.zeros((size, len(encoder.coding.names)), order="F"), 0
    for drawn in draws:
        values, is_undefined = encoder.tolerant_values(known | drawn, changing)
        values |= shared
        offsets = (as_numbers(values[each.code], each.code) for each in formula.offsets)
        with np.errstate(all="ignore"):
            x = encoder.coding.build(values, size)
            scores = (scores_of or scorer(known | drawn))(x, sum(offsets, start=0.0))
            scores[is_foreign | is_undefined | ~np.isfinite(scores.sum(axis=1))] = 0
        total += scores
        count += 1
    return total / count


@dataclass(frozen=True)
class ExpectedScores:
    """`transform` takes a row's scores to a basis in which they are well conditioned."""

    variables: CohortVariables
    encoder: Encoder
    transform: Array
    subset: Any = None

    @property
    def _cohort(self) -> Cohort:
        assert self.variables.parts.cohort
        return self.variables.parts.cohort

    @cached_property
    def _inside(self) -> Array:
        """Without the subgroup's limits the scores are still valid, if less telling."""
        inside = cohort_subgroup(self.variables.parts, self.subset)
        return np.ones(len(self._cohort.frame), dtype=bool) if inside is None else inside

    def _by_person(self, values: Array, rows: Array | slice = slice(None)) -> Array:
        if self.variables.parts.intervals is None and isinstance(rows, slice):
            return values
        return group_sums(values, self.variables.rows[1][rows], len(self._cohort.frame))

    def _expected(self, scorer: Scorer, draws: int) -> Array:
        columns, owners = self.variables.columns, self.variables.rows[1]
        check_matrix(len(owners), self.transform.shape[1], "the cohort's scores")
        scores = np.zeros((len(owners), self.transform.shape[1]), order="F")
        rows = np.flatnonzero(complete_rows(columns, len(owners)) & self._inside[owners])
        for block in np.array_split(rows, len(rows) // _BLOCK + 1):
            drawn = self.variables.completion.of(block, draws)
            mean = _averaged(self.encoder, scorer, take(columns, block), drawn, len(block))
            scores[block] = mean @ self.transform
        return self._by_person(scores)

    def _observed(self, scorer: Scorer) -> Array:
        """The fitted people's own scores."""
        fitted, columns = self.variables.measured
        scores = _averaged(self.encoder, scorer, columns, [{}], len(fitted)) @ self.transform
        if self.variables.parts.intervals is None:
            return scores
        return self._by_person(scores, fitted)[self._cohort.rows[self.variables.domain.rows]]

    def _made_up_for_gaps(self, values: Array, sampled: Array) -> tuple[Array, Array, Array]:
        """Everyone's part of the totals, the sampled rows' values, and their `unseen` odds.

        People with a gap in phase one are made up for by the others like them, as in the sample.
        Imputing them would bias the totals, were the imputations wrong.
        """
        variables, cohort = self.variables, self._cohort
        has_gap = (self._by_person(1.0 * variables.has_gap) > 0) & self._inside
        if not has_gap.any():
            return values, values[sampled], np.zeros(len(sampled))
        groups, name = 4 * cohort.cells + 2 * self._inside, variables.formula.outcome_column or ""
        if name in variables.columns and variables.parts.intervals is None:
            outcome = code(variables.columns[name])
            groups += (outcome.codes == 1) & (len(outcome.levels) == 2)
        used, groups = renumber(groups, int(groups.max()) + 1)
        seen, everyone = (np.bincount(groups, cohort.masses * each) for each in (~has_gap, 1))
        means = group_means(values, groups, len(used), cohort.masses * ~has_gap)[groups]
        own = np.where(has_gap[sampled, None], means[sampled], values[sampled])
        stands_for = ratio(everyone, seen)[groups] * ~has_gap
        parts = means + (values - means) * stands_for[:, None]
        return parts, own, np.maximum(stands_for[sampled] - 1, 0)

    def _auxiliaries(self, scorer: Scorer, draws: int, scheme: Scheme, rows: Array) -> Auxiliaries:
        cohort, domain, masses = self._cohort, self.variables.domain, self._cohort.masses
        expected, width = self._expected(scorer, draws), self.transform.shape[1]
        # Built from the scores themselves, it does not depend on how the terms are coded. It holds
        # back the directions in which phase one says little, or the sample has few rows.
        squares = cross_product(self._observed(scorer), domain.masses) + cross_product(
            expected, masses
        )
        values, own, unseen = self._made_up_for_gaps(expected, cohort.rows[rows])
        is_sample = isinstance(scheme.phase_one, SampledUnits)
        return Auxiliaries(
            tuple(f"score {j + 1}" for j in range(width)),
            own,
            masses @ values,
            scheme.cells,
            group_sums(masses, cohort.cells, len(self.variables.parts.strata)),
            CohortValues(values, cohort.cells, masses) if is_sample else None,
            unseen,
            squares * (_RIDGE * width / domain.people),
        )

    def auxiliaries(
        self, scorer_at: Callable[[Array], Scorer], scheme: Scheme, rows: Array
    ) -> Auxiliaries:
        """For a scheme of those `rows` of the design, to rake on with its cells.

        `scorer_at` fits the model with given weights. A first, rough raking brings that fit nearer
        to the cohort's, where the scores say most.
        """
        self.encoder.require_rowwise()
        domain = self.variables.domain
        scorer = scorer_at(domain.weights)
        rough = self._auxiliaries(scorer, _ROUGH_DRAWS, domain.scheme, domain.scheme_rows)
        weights = rough.calibrate(domain.scheme.masses, "raking") / domain.scheme.counts
        return self._auxiliaries(scorer_at(weights[domain.used]), _DRAWS, scheme, rows)
