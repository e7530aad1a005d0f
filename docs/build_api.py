"""Write api.md from the docstrings, with griffe2md. Run: python docs/build_api.py"""

import logging
import re
from pathlib import Path

import griffe
import griffe2md
import mdformat

ROOT = Path(__file__).parents[1]
SECTIONS = {
    "Designs": """TwoPhaseDesign CaseControlDesign MatchedDesign CaseCohortDesign
        NestedCaseControlDesign WeightedDesign SelectionModelDesign
        Design""",
    "Models": """fit WeightedGLM RakedGLM PriorCorrection MaximumLikelihood Uncorrected
        BlendedCorrection pool CoxModel CaseControlLogit ConditionalLogit
        IPOversampling IPBagging Costing ModifiedSMOTE
        StochasticIPOversampling
        ParametricIPBagging CorrectedClassifier""",
    "Distributions": "Distribution Normal StudentT Mixture Copula",
    "Validation": """auc delong delong_joint performance classification roc_curve concordance
        calibration_curve net_benefit cross_validate compare compare_coefficients""",
    "Planning and reports": "allocate draw draw_controls power table_one fit_each report",
    "What `fit` returns": """regression.kinds.WeightedResults regression.kinds.PriorResults
        regression.kinds.LikelihoodResults prediction.results.EnsembleResults
        survival.results.CoxResults regression.ratios.OddsRatioResults
        prediction.results.SyntheticResults regression.pooled.PooledResults
        prediction.penalised.PenalisedResults""",
    "What other calls return": """display.summary.Tabular inference.estimates.Estimates
        inference.estimates.Contrasts inference.joint_test.Test regression.prediction.Prediction
        metrics.auc.AUC metrics.auc.AUCTest metrics.curves.Curve metrics.curves.ROCCurve
        validation.cross_validation.CrossValidation validation.comparison.Comparison
        planning.power.Power design.check_table.DesignCheck design.survival_curves.SurvivalCurves
        regression.effect.Effect regression.interaction.Interaction design.cross_table.CrossTable
        survival.proportionality.ProportionalityTest""",
    "Errors and warnings": "OptionError FitError TwoPhaseWarning",
    "twophase.study": """study.simulate study.load study.Population study.run study.read
        study.application study.StudyResults study.Application""",
    "twophase.datasets": "datasets.wilms datasets.leprosy datasets.ohio",
}
CONFIG = {
    "heading_level": 3,
    "members_order": "source",
    "inherited_members": False,
    "separate_signature": False,
    "show_root_full_path": False,
    "show_root_members_full_path": False,
    "show_object_full_path": False,
    "show_if_no_docstring": False,
    "show_bases": False,
    "summary": False,
    "filters": ["!^_", "!^(of|from_chi2|facts|notes)$"],
}


# Results inherit their methods. Each method is shown once, under the first class that has it.
INHERITED = {
    "WeightedResults": """predict get_prediction summary to_frame plot conf_int cov_params t_test
        effect interaction attributable_fraction derive
        wald_test f_test wald_test_terms standardize subsampling_share importance""",
    "PriorResults": "check_model",
    "LikelihoodResults": "lr_test conf_int",
    "EnsembleResults": "predict importance standardize",
}


def entry(item, is_returned):
    texts = [
        griffe2md.render_object_docs(item, CONFIG | {"merge_init_into_class": not is_returned})
    ]
    for name in INHERITED.get(item.name, "").split():
        texts.append(griffe2md.render_object_docs(item[name], CONFIG | {"heading_level": 4}))
    # Names link to anchors that only a whole site would have.
    return re.sub(r"\[([^][]+)\]\(#[^)]*\)", r"\1", mdformat.text("\n".join(texts))).strip()


def page():
    logging.getLogger("griffe").setLevel(logging.ERROR)
    package = griffe.load("twophase", search_paths=[ROOT], docstring_parser="numpy")
    blocks = ["# API reference\n\nBuilt from the docstrings by `python docs/build_api.py`."]
    for heading, names in SECTIONS.items():
        items = [package["fit.fit" if name == "fit" else name] for name in names.split()]
        blocks += [f"## {heading}", *(entry(item, "return" in heading) for item in items)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    (ROOT / "docs" / "api.md").write_text(page(), encoding="utf-8")
