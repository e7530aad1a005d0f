"""A methods paragraph, written from what was run. Each method is said once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from twophase.design.cross_table import CrossTable
from twophase.design.parts import DesignParts
from twophase.design.schemes.clusters import clusters_of
from twophase.display.labels import Labels
from twophase.fitting.model import Model
from twophase.fitting.results import Results
from twophase.fitting.standardised import Standardised
from twophase.inference.estimates import Estimates
from twophase.regression.coefficient_results import CoefficientResults
from twophase.regression.effect import Effect
from twophase.regression.interaction import Interaction
from twophase.regression.pooled import PooledResults
from twophase.reporting.crude import SeparateFits
from twophase.validation.comparison import ADJUSTMENTS, Comparison
from twophase.validation.cross_validation import CrossValidation
from twophase.version import __version__

_ERRORS = {
    "design-based": "design-based",
    "nonrobust": "model-based",
    "model": "model-based, allowing for the sampling",
    "empirical": "robust, allowing for the sampling",
    "inverse profile information": "from the profile likelihood",
}
_BIAS = {
    "firth": "Firth's penalty (Firth 1993)",
    "king-zeng": "a correction of small-sample bias (King and Zeng 2001)",
}
_SPLINES = ("bs(", "cr(", "cc(")


def _and(items: Iterable[str]) -> str:
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} and {last}" if others else last


def _in_a_sentence(label: str) -> str:
    """Age becomes age, and BMI stays."""
    word = label.split(" ")[0]
    return label[:1].lower() + label[1:] if word[1:].islower() else label


def study_kind(parts: DesignParts) -> str:
    """What its authors would call the study."""
    if (
        parts.sets
        or not parts.has_population
        or parts.kind.startswith(("case-control", "frequency"))
    ):
        return "matched case-control study" if parts.sets else "case-control study"
    if parts.kind in ("case-cohort", "nested case-control"):
        return f"{parts.kind} study"
    if parts.has_phase_one:
        return "two-phase study"
    return "survey" if clusters_of(parts.scheme) else "weighted sample"


def _design(parts: DesignParts, labels: Labels) -> Iterator[str]:
    kind, facts, people = study_kind(parts), dict(parts.facts), f"{parts.people:,}"
    names = [labels.of(variable.name) for variable in parts.strata.variables]
    cohort = f"a cohort of {parts.sizes.sum():,.0f}"
    within = f" within strata of {_and(names[1:])}" if names[1:] else ""
    if parts.sets:
        yield (
            f"We analysed a {kind} of {people} people in {parts.data[parts.sets].nunique():,} sets."
        )
    elif kind == "case-control study":
        matched = f", frequency-matched on {_and(names[1:])}" if names[1:] else ""
        yield f"We analysed a {kind} of {people} people{matched}."
    elif parts.nested:
        matched = "" if facts["Matching"] == "none" else f", matched on {facts['Matching']}"
        yield (
            f"In a {kind} within {cohort}, controls were drawn from each case's risk "
            f"set{matched}; {people} people were sampled."
        )
    elif kind == "case-cohort study":
        yield (
            f"In a {kind} within {cohort}, all cases and a random subcohort{within} were sampled, "
            f"{people} people in all."
        )
    elif parts.scheme.phase_two.draw.selection_model:
        drawn_on = _and([labels.of(each.name) for each in parts.drawn_on or ()] or ["a constant"])
        yield (
            f"In a {kind}, {people} people were sampled from {cohort}. Their chances of selection "
            f"were estimated by logistic regression on {drawn_on}."
        )
    elif parts.has_phase_one:
        within = f" within {len(parts.strata):,} strata of {_and(names)}" if names else ""
        yield f"In a {kind}, {people} people were sampled at random from {cohort}{within}."
    else:
        yield f"We analysed a {kind} of {people} people with known weights."
    if clusters := clusters_of(parts.scheme):
        yield f"They came from {len(clusters.stratum_of):,} clusters."
    if "Prevalence" in facts:
        yield f"The outcome's prevalence in the population was {facts['Prevalence']}."
    if parts.calibration:
        yield f"Weights were calibrated by {parts.calibration}."
    if "Dropped" in facts:
        yield f"We left out {facts['Dropped']}."


def _model_kind(result: Results) -> str:
    model, text = result.model, result.model.procedure.description
    if text.startswith("GLM"):
        family = model.family
        if family.is_logistic or (family.name, family.link_name) == ("Gaussian", "Identity"):
            return "logistic regression" if family.is_logistic else "linear regression"
        return f"{family.name} regression with a {family.link_name.lower()} link"
    if text.startswith("Cox"):
        return "Cox regression"
    return (
        text
        if isinstance(result, CoefficientResults)
        else f"a {text.split(',')[0].split('(')[0]} model"
    )


def _how(result: Results) -> str:
    """The method, with its sources."""
    model = result.model
    if not model.is_corrected:
        return "with no correction for the sampling, as a baseline"
    source = model.source + (
        "; Samuelsen 1997" if model.parts.nested and model.source.startswith("Binder") else ""
    )
    text = f"using {model.title} ({source})"
    bias = _BIAS.get(getattr(result, "bias", None) or "")
    return f"{text} and {bias}" if bias else text


def _terms(result: Results, labels: Labels) -> str:
    formula = result.model.data.encoder.formula
    names = {
        text: ("a spline of " if text.startswith(_SPLINES) else "")
        + labels.of(e.columns[0] if text.startswith(_SPLINES) and len(e.columns) == 1 else e.name)
        for text, e in formula.factors.items()
    }
    if len(names) > 25:
        return f"{len(formula.predictors):,} predictors"
    terms = [
        names[term[0]]
        if len(term) == 1
        else f"the interaction of {' with '.join(map(names.get, term))}"  # type: ignore[arg-type]
        for term in sorted(filter(None, formula.terms), key=len)
    ]
    text = _and(terms or ["only an intercept"])
    if formula.baselines:
        strata = _and(labels.of(each.name) for each in formula.baselines)
        text += f", with a baseline hazard for each {strata}"
    return text + (f", in the subgroup {result.model.subset}" if result.model.subset else "")


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """The names that share each text."""
    groups: dict[str, list[str]] = {}
    for name, text in pairs:
        groups.setdefault(text, []).append(name)
    return groups


def _which(names: Sequence[str], among: int) -> str:
    """Nothing, where it is all of them."""
    return "" if len(set(names)) == among else f" in {_and(f'“{name}”' for name in names)}"


def _models(entries: Mapping[str, Any], labels: Labels) -> Iterator[str]:
    fits = [
        (name, r)
        for name, e in entries.items()
        for r in (e.values() if isinstance(e, SeparateFits) else [e])
    ]
    count, formulas = len(entries), {name: r.model.data.encoder.formula for name, r in fits}
    outcomes = {
        n: labels.of(f.outcome_column if f.times or not f.outcome else f.outcome.name)
        for n, f in formulas.items()
    }
    for outcome, names in _grouped(outcomes.items()).items():
        kinds = _grouped((name, _model_kind(r)) for name, r in fits if name in names)
        for number, (kind, own) in enumerate(kinds.items()):
            methods = _grouped((name, _how(r)) for name, r in fits if name in own)
            ways = _and(how + _which(each, count) for how, each in methods.items())
            yield f"We {'also used' if number else f'modelled {outcome} by'} {kind}, {ways}."
    whole = [(name, _terms(r, labels)) for name, r in entries.items() if isinstance(r, Results)]
    for terms, names in _grouped(whole).items():
        yield f"The predictors{_which(names, count)} were {terms}."
    for name, entry in entries.items():
        if isinstance(entry, SeparateFits):
            adjusted = f", with {entry.adjust}" if entry.adjust else ""
            yield f"“{name}” estimates are from a separate model for each variable{adjusted}."
    if known := [labels.of(name) for _, result in fits for name in result.model.known_for_all]:
        used = _and(known) if len(set(known)) <= 25 else f"{len(set(known)):,} variables"
        yield f"We used {used} for the whole cohort."
    yield from _inference(
        [(n, r) for n, r in fits if isinstance(r, CoefficientResults) and r.model.is_corrected]
    )
    yield from _gaps(fits, labels)


def _inference(fits: list[tuple[str, CoefficientResults]]) -> Iterator[str]:
    count, kinds = (
        len({name for name, _ in fits}),
        _grouped((n, _ERRORS[r.cov_type]) for n, r in fits if r.cov_type),
    )
    if kinds:
        yield (
            "Standard errors were "
            f"{'; '.join(kind + _which(own, count) for kind, own in kinds.items())}."
        )
    if small := [
        name for name, result in fits if result.cov_type and result.has_small_sample_variance
    ]:
        yield (
            f"They were corrected for small samples{_which(small, count)}, with degrees of "
            "freedom for each estimate (Bell and McCaffrey 2002)."
        )


def _is_weighted(model: Model) -> bool:
    return model.is_corrected and model.parts.has_population and "conditional" not in model.title


def _gaps(fits: list[tuple[str, Results]], labels: Labels) -> Iterator[str]:
    count = len({name for name, _ in fits})
    if lost := [(name, r.model) for name, r in fits if r.model.domain.lost]:
        made_up = (
            ", and the others of their stratum and outcome were weighted up"
            if any(_is_weighted(model) for _, model in lost)
            else ""
        )
        yield (
            "People with missing values were left "
            f"out{_which([name for name, _ in lost], count)}{made_up}."
        )
    if pooled := [(name, r) for name, r in fits if isinstance(r, PooledResults)]:
        imputed = [labels.of(name) for _, r in pooled for name in r.model.imputed]
        what = (
            f"Missing values of {_and(imputed)} were imputed by chained equations"
            if imputed
            else "Missing values were imputed"
        )
        yield (
            f"{what}{_which([name for name, _ in pooled], count)}, and "
            f"{len(pooled[0][1].results)} imputations were pooled by Rubin's rules (Barnard and "
            "Rubin 1999)."
        )
    if kept := [name for name, r in fits if r.model.data.encoder.gappy]:
        yield f"People with missing predictors were kept{_which(kept, count)}."


def _other(item: Any) -> Iterator[str]:
    if isinstance(item, Comparison):
        adjusted = ADJUSTMENTS[item.adjust] if len(item.results) > 2 else ""
        variance = " with the design's variance" if item.scored.domain else ""
        yield f"Predictions were judged by {item.scheme}."
        yield (
            f"AUCs were compared with that of “{item.reference}” by DeLong's test{variance} "
            "(DeLong et al. 1988)"
            + (f", and p-values adjusted by {adjusted}." if adjusted else ".")
        )
    elif isinstance(item, CrossValidation):
        yield f"Predictions were judged by {item.scheme}."
    elif isinstance(item, Effect):
        tests = {key[-1] if isinstance(key, tuple) else key for key in item.tests.index}
        if names := [name for name in ("trend", "non-linearity", "interaction") if name in tests]:
            yield f"We used Wald tests of {_and(names)}."
    elif isinstance(item, Interaction):
        yield (
            "Additive interaction was measured by the relative excess risk due to interaction, "
            f"from {item.quantity}s (Knol and VanderWeele 2012)."
        )
    elif isinstance(item, Standardised):
        yield "Model predictions were standardised to the population's covariates."
    elif isinstance(item, CrossTable):
        yield (
            "Associations in cross tables were tested by a design-based F test (Rao and Scott "
            "1984)."
        )
    elif isinstance(item, Estimates) and "attributable fraction" in item.rows:
        source = (
            "standardised risks"
            if len(item.rows) > 1
            else "the cases' exposures (Bruzzi et al. 1985)"
        )
        yield f"Population attributable fractions were estimated from {source}."


def methods_paragraph(
    designs: Sequence[DesignParts],
    entries: Mapping[str, Any],
    others: Sequence[Any],
    labels: Labels,
) -> str:
    """`entries` are results, or those of `fit_each`, by name."""
    labels = Labels({key: _in_a_sentence(text) for key, text in labels.texts.items()})
    sentences = [sentence for parts in designs for sentence in _design(parts, labels)]
    sentences += _models(entries, labels)
    sentences += (sentence for item in others for sentence in _other(item))
    sentences.append(f"Analyses used the Python package twophase {__version__}.")
    return " ".join(dict.fromkeys(sentences))
