"""Published count tables, expanded to one row a person."""

from importlib import resources

import numpy as np
import pandas as pd

__all__ = ["leprosy", "ohio", "wilms"]


def _table(name: str) -> pd.DataFrame:
    with (resources.files(__name__) / f"{name}.csv").open() as file:
        return pd.read_csv(file)


def _expand(table: pd.DataFrame) -> pd.DataFrame:
    """`cohort` rows for each cell, of which the first `sampled` are flagged."""
    rows = table.loc[table.index.repeat(table["cohort"])]
    position = rows.groupby(level=0).cumcount().to_numpy()
    rows = rows.assign(sampled=position < rows["sampled"].to_numpy())
    return rows.drop(columns="cohort").reset_index(drop=True)


def wilms(*, complete: bool = False) -> pd.DataFrame:
    """The US National Wilms Tumor Study: 4,088 children, 1,142 of them in phase two.

    The counts are those of Breslow and Chatterjee (1999), Applied Statistics 48:457.

    Parameters
    ----------
    complete : bool
        Give `histology` for the whole cohort, and not only for phase two.

    Returns
    -------
    DataFrame
        `relapse` (0 or 1), `stage` (1 to 4), `local_histology` (the hospital's reading),
        `histology` (the central laboratory's) and `sampled`.

    Examples
    --------
    >>> import twophase as tp
    >>> tp.datasets.wilms().shape
    (4088, 5)
    """
    cohort = _expand(_table("wilms"))
    if not complete:
        cohort["histology"] = cohort["histology"].where(cohort["sampled"])
    return cohort


def leprosy() -> pd.DataFrame:
    """Leprosy and BCG scars: 80,882 people, with all 260 cases and 260 controls in phase two.

    The counts are those of Scott and Wild (1997), Biometrika 84:57, as tabulated in the manual
    of the R package missreg3. `scar` was recorded only in phase two, so there is no complete
    version.

    Returns
    -------
    DataFrame
        `leprosy` (0 or 1), `age` (the middle of a five-year group), `scar` and `sampled`.

    Examples
    --------
    >>> import twophase as tp
    >>> print(tp.datasets.leprosy()["scar"].count())
    520
    """
    table = _table("leprosy")
    without, scarred = table["sampled_no_scar"], table["sampled_scar"]
    parts = (
        (0.0, without, without),
        (1.0, scarred, scarred),
        (np.nan, table["population"] - without - scarred, 0),
    )
    cells = [table[["leprosy", "age"]].assign(scar=s, cohort=n, sampled=m) for s, n, m in parts]
    return _expand(pd.concat(cells).sort_index(kind="stable").reset_index(drop=True))


def ohio(*, complete: bool = False) -> pd.DataFrame:
    """Lung-cancer deaths in Ohio: 2,220,177 people, with 100 sampled for each outcome and age.

    The counts are from the US National Center for Health Statistics, as tabulated in the R
    package osDesign.

    Parameters
    ----------
    complete : bool
        Give `sex` and `race` for everyone, and not only for phase two.

    Returns
    -------
    DataFrame
        `death`, `age` (group 0 to 2), `sex`, `race` (both 0 or 1) and `sampled`.

    Examples
    --------
    >>> import twophase as tp
    >>> print(tp.datasets.ohio()["sampled"].sum())
    600
    """
    cohort = _expand(_table("ohio"))
    if not complete:
        for name in ("sex", "race"):
            cohort[name] = cohort[name].where(cohort["sampled"])
    return cohort
