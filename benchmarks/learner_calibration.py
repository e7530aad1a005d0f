"""Whether each learner's risks are the population's, under each correction.

python benchmarks/learner_calibration.py [classifiers | rare]

Each entry is the mean predicted over the mean true risk, for everyone and for the top 1%.
"classifiers" needs lightgbm, xgboost and imbalanced-learn.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import twophase as tp
from twophase.fit import METHODS, model_class

CORRECTIONS = [m for m in METHODS if m not in ("weighted", "ml", "none")]
SHIFT = np.array([0.8, 0.5, 0.0])


def classifiers():
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline
    from lightgbm import LGBMClassifier
    from sklearn import (
        calibration,
        discriminant_analysis,
        ensemble,
        linear_model,
        naive_bayes,
        neighbors,
        neural_network,
        svm,
        tree,
    )
    from xgboost import XGBClassifier

    logistic = linear_model.LogisticRegression
    return {
        "logistic": logistic(),
        "logistic, balanced": logistic(class_weight="balanced"),
        "SGD": linear_model.SGDClassifier(loss="log_loss"),
        "LDA": discriminant_analysis.LinearDiscriminantAnalysis(),
        "QDA": discriminant_analysis.QuadraticDiscriminantAnalysis(),
        "Gaussian NB": naive_bayes.GaussianNB(),
        "neighbours": neighbors.KNeighborsClassifier(25),
        "tree": tree.DecisionTreeClassifier(),
        "forest, balanced": ensemble.RandomForestClassifier(10, class_weight="balanced"),
        "extra trees": ensemble.ExtraTreesClassifier(10),
        "AdaBoost": ensemble.AdaBoostClassifier(n_estimators=10),
        "gradient boosting": ensemble.GradientBoostingClassifier(n_estimators=20),
        "histogram boosting": ensemble.HistGradientBoostingClassifier(max_iter=20),
        "neural network": neural_network.MLPClassifier(8, max_iter=30, learning_rate_init=0.02),
        "calibrated linear SVM": calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=3),
        "imbalanced-learn": make_pipeline(SMOTE(), logistic()),
        "LightGBM": LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1),
        "XGBoost": XGBClassifier(n_estimators=20, n_jobs=1),
    }


def people(y, rng):
    """Normal features, so that the true risk is logistic."""
    x = rng.normal(size=(len(y), 3)) + np.outer(y, SHIFT)
    return pd.DataFrame(x, columns=list("abc")).assign(y=y)


def ratios(learner, method, prevalence, each, bags, seed=0):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    design = tp.CaseControlDesign(people(np.repeat([0, 1], each), rng), "y", prevalence)
    options = {"learner": learner, "seed": seed, "n_jobs": 1, "progress": False}
    if "n_estimators" in model_class(method, learner).options(learner):
        options["n_estimators"] = bags
    try:
        result = tp.fit("y ~ a + b + c", design, method=method, **options)
    except ValueError:
        return np.nan, np.nan
    test = people(1 * (rng.random(50_000) < prevalence), rng)
    log_odds = special.logit(prevalence) + test[list("abc")] @ SHIFT - SHIFT @ SHIFT / 2
    risks, true = result.predict(test), special.expit(log_odds)
    top = risks >= risks.quantile(0.99)
    return risks.mean() / true.mean(), risks[top].mean() / true[top].mean()


def show(settings):
    keys = [(name, method) for name in settings for method in CORRECTIONS]
    tasks = (delayed(ratios)(settings[n][0], m, *settings[n][1:]) for n, m in keys)
    table = pd.DataFrame(Parallel(-1)(tasks), pd.MultiIndex.from_tuples(keys), ["all", "top 1%"])
    for name, values in table.items():
        print(f"\n{name}\n{values.unstack(sort=False).round(2).to_string(na_rep='refused')}")


if __name__ == "__main__":
    if "rare" not in sys.argv:
        show({name: (learner, 0.05, 400, 5) for name, learner in classifiers().items()})
    if "classifiers" not in sys.argv:
        rare = [
            (k, p, s)
            for k in ("forest", "naive_bayes")
            for p in (0.012, 1e-3, 1e-5)
            for s in (0, 1)
        ]
        show(
            {
                f"{k}, {p:g}, seed {s}": (k, p, 200, 100 if k == "forest" else 20, s)
                for k, p, s in rare
            }
        )
