"""A phase one that is a survey, or comes in clusters."""

from dataclasses import replace
from typing import Any

import numpy as np

from twophase.arrays import Array
from twophase.checks import OptionError
from twophase.design.base import Design, parts_of
from twophase.design.parts import DesignParts
from twophase.design.schemes.clusters import SampledUnits, clusters_of
from twophase.design.schemes.scheme import FixedPopulation, Scheme
from twophase.design.schemes.stratified import StratifiedDraw
from twophase.design.strata import Strata
from twophase.design.weighted import WeightedDesign


def survey_of(data: Any, *others: Any) -> DesignParts | None:
    if not isinstance(data, Design):
        return None
    survey = parts_of(data)
    is_plain = isinstance(data, WeightedDesign) and type(survey.scheme.phase_two) is StratifiedDraw
    is_plain = (
        is_plain and survey.people == len(survey.data) and "Dropped" not in dict(survey.facts)
    )
    has_options = any(option is not None and option is not False for option in others)
    if not is_plain or has_options or isinstance(survey.scheme.phase_one, FixedPopulation):
        raise OptionError(
            "A survey as phase one must be a WeightedDesign as it was built, without frequency= or "
            "fpc=. It brings its own clusters, so pass only strata and subset=."
        )
    return survey


def with_units(
    parts: DesignParts, strata: Strata, units: Array, stratum_of: Array, are_clusters: bool
) -> DesignParts:
    assert parts.cohort
    rows, cells = parts.cohort.rows, parts.cohort.cells
    phase_one = SampledUnits(units[rows], strata, stratum_of, units, cells, are_clusters)
    return replace(parts, scheme=replace(parts.scheme, phase_one=phase_one))


def of_survey(parts: DesignParts, survey: DesignParts) -> DesignParts:
    """Each row's weight is the survey's, times that of the subsample."""
    draw, first, clusters = (
        parts.scheme.phase_two,
        survey.scheme.weights,
        clusters_of(survey.scheme),
    )
    assert parts.cohort and isinstance(draw, StratifiedDraw)
    parts = replace(
        parts,
        kind="a subsample of a survey",
        scheme=Scheme(replace(draw, weights=draw.weights * first[parts.cohort.rows])),
        cohort=replace(parts.cohort, weights=first),
        drawn_on=None,
        has_totals=survey.has_totals,
        cautions=survey.cautions,
    )
    if clusters:
        return with_units(parts, survey.strata, clusters.units, clusters.stratum_of, True)
    return with_units(parts, survey.strata, np.arange(len(first)), survey.scheme.cells, False)
