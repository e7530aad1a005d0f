"""Analyse the Wilms tumor study, print the results and write them as a report."""

import argparse

import twophase as tp

FORMULA = "relapse ~ C(stage)*histology"


def main() -> None:
    parser = argparse.ArgumentParser("python -m twophase", description=__doc__)
    parser.add_argument("--report", default="wilms-report.html", help="default: %(default)s")
    path = parser.parse_args().report

    strata = "~ relapse + local_histology + stage"
    design = tp.TwoPhaseDesign(tp.datasets.wilms(), strata, subset="sampled")
    fits = {
        "uncorrected": tp.fit(FORMULA, design, method="none"),
        "weighted": tp.fit(FORMULA, design),
        "prior-corrected": tp.fit(FORMULA, design, method="prior"),
    }
    everyone = tp.datasets.wilms(complete=True).assign(sampled=True)
    full = tp.fit(
        FORMULA, tp.TwoPhaseDesign(everyone, None, subset="sampled", check=False), method="none"
    )
    coefficients = tp.compare_coefficients({**fits, "full cohort": full}, se=True, digits=5)
    forest = tp.fit("relapse ~ stage + histology", design, learner="forest", seed=1)
    comparison = tp.compare({**fits, "forest": forest}, seed=1)
    print(design, fits["weighted"], coefficients, comparison, sep="\n\n")

    shown = {"Coefficients beside the full cohort's": coefficients.summary()}
    tp.report(comparison, shown, path=path, title="Relapse in the National Wilms Tumor Study")
    print(f"\nWrote {path}")


if __name__ == "__main__":
    main()
