"""One model for each exposure."""

from collections.abc import Iterator, Mapping
from typing import Any

from twophase.checks import OptionError
from twophase.design.base import Design, parts_of
from twophase.fit import fit
from twophase.fitting.results import Results
from twophase.formula.formula import Formula, quoted


class SeparateFits(Mapping[str, Results]):
    """The results of `fit_each`, by exposure. `compare_coefficients` shows them in one column.

    Attributes
    ----------
    columns : dict
        The columns that each exposure reads.
    """

    def __init__(
        self, results: dict[str, Results], columns: dict[str, tuple[str, ...]], adjust: str
    ) -> None:
        self._results, self.columns, self.adjust = results, columns, adjust

    def __getitem__(self, name: str) -> Results:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return "\n".join(result.model.formula for result in self.values())


def fit_each(
    formula: str, design: Design, *, adjust: str | None = None, **options: Any
) -> SeparateFits:
    """Fit the crude model of each exposure in a formula. R: ``gtsummary::tbl_uvregression``.

    Terms of one column, such as ``age + I(age**2)``, stay together. Interactions are left out.
    Each model keeps any offset or ``strata()``, and loses only its own missing rows.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ smoker + C(stage)"``; usually that of the adjusted model.
    design : Design
    adjust : str, optional
        Terms that every model has too, as in ``"~ age + sex"``.
    **options
        As in `fit`.

    Returns
    -------
    dict
        The results by exposure. In `compare_coefficients` they make one column.

    Examples
    --------
    >>> import twophase as tp
    >>> d = tp.TwoPhaseDesign(tp.datasets.wilms(), "~ relapse + local_histology", subset="sampled")
    >>> tp.fit_each("relapse ~ C(stage) + histology", d)
    relapse ~ C(stage)
    relapse ~ histology
    """
    available = parts_of(design).data.columns
    parsed, outcome = Formula.two_sided(formula, available)
    shared = [each.code for each in parsed.offsets] + [
        f"strata({e.code})" for e in parsed.baselines
    ]
    adjust = (adjust or "").strip().removeprefix("~").strip()
    shared += [adjust] if adjust else []
    terms: dict[tuple[str, ...], list[str]] = {}
    for text in dict.fromkeys(text for term in parsed.terms for text in term):
        terms.setdefault(parsed.factors[text].columns, []).append(
            quoted(text) if text in available else text
        )
    if not terms:
        raise OptionError(f'{formula!r} has no exposure. Write "y ~ a + b".')
    names = {columns: columns[0] if len(columns) == 1 else own[0] for columns, own in terms.items()}
    results = {
        names[c]: fit(f"{outcome.code} ~ {' + '.join([*own, *shared])}", design, **options)
        for c, own in terms.items()
    }
    return SeparateFits(results, {name: columns for columns, name in names.items()}, adjust)
