"""The works that a methods paragraph can cite, by the names that methods give as their source."""

REFERENCES = {
    "Barnard and Rubin 1999": (
        "Barnard J, Rubin DB. Small-sample degrees of freedom with multiple imputation. "
        "Biometrika 1999;86:948-955."
    ),
    "Bell and McCaffrey 2002": (
        "Bell RM, McCaffrey DF. Bias reduction in standard errors for linear regression with "
        "multi-stage samples. Survey Methodology 2002;28:169-181."
    ),
    "Binder 1992": (
        "Binder DA. Fitting Cox's proportional hazards models from survey data. Biometrika "
        "1992;79:139-147."
    ),
    "Breslow and Cain 1988": (
        "Breslow NE, Cain KC. Logistic regression for two-stage case-control data. Biometrika "
        "1988;75:11-20."
    ),
    "Breslow and Day 1980": (
        "Breslow NE, Day NE. Statistical Methods in Cancer Research, volume I: The Analysis of "
        "Case-Control Studies. Lyon: IARC; 1980."
    ),
    "Breslow and Holubkov 1997": (
        "Breslow NE, Holubkov R. Maximum likelihood estimation of logistic regression parameters "
        "under two-phase, outcome-dependent sampling. J R Stat Soc B 1997;59:447-461."
    ),
    "Breslow et al. 2009": (
        "Breslow NE, Lumley T, Ballantyne CM, Chambless LE, Kulich M. Improved Horvitz-Thompson "
        "estimation of model parameters from two-phase stratified samples: applications in "
        "epidemiology. Stat Biosci 2009;1:32-49."
    ),
    "Bruzzi et al. 1985": (
        "Bruzzi P, Green SB, Byar DP, Brinton LA, Schairer C. Estimating the population "
        "attributable risk for multiple risk factors using case-control data. Am J Epidemiol "
        "1985;122:904-914."
    ),
    "DeLong et al. 1988": (
        "DeLong ER, DeLong DM, Clarke-Pearson DL. Comparing the areas under two or more "
        "correlated receiver operating characteristic curves: a nonparametric approach. "
        "Biometrics 1988;44:837-845."
    ),
    "Firth 1993": (
        "Firth D. Bias reduction of maximum likelihood estimates. Biometrika 1993;80:27-38."
    ),
    "Han, Shaw and Lumley 2021": (
        "Han K, Shaw PA, Lumley T. Combining multiple imputation with raking of weights: an "
        "efficient and robust approach in the setting of nearly true models. Stat Med "
        "2021;40:6777-6791."
    ),
    "Horvitz and Thompson 1952": (
        "Horvitz DG, Thompson DJ. A generalization of sampling without replacement from a finite "
        "universe. J Am Stat Assoc 1952;47:663-685."
    ),
    "King and Zeng 2001": (
        "King G, Zeng L. Logistic regression in rare events data. Polit Anal 2001;9:137-163."
    ),
    "Knol and VanderWeele 2012": (
        "Knol MJ, VanderWeele TJ. Recommendations for presenting analyses of effect modification "
        "and interaction. Int J Epidemiol 2012;41:514-520."
    ),
    "Krautenbacher, Theis and Fuchs 2017": (
        "Krautenbacher N, Theis FJ, Fuchs C. Correcting classifiers for sample selection bias in "
        "two-phase case-control studies. Comput Math Methods Med 2017;2017:7847531."
    ),
    "Prentice and Pyke 1979": (
        "Prentice RL, Pyke R. Logistic disease incidence models and case-control studies. "
        "Biometrika 1979;66:403-411."
    ),
    "Rao and Scott 1984": (
        "Rao JNK, Scott AJ. On chi-squared tests for multiway contingency tables with cell "
        "proportions estimated from survey data. Ann Stat 1984;12:46-60."
    ),
    "Samuelsen 1997": (
        "Samuelsen SO. A pseudolikelihood approach to analysis of nested case-control studies. "
        "Biometrika 1997;84:379-394."
    ),
    "Scott and Wild 1997": (
        "Scott AJ, Wild CJ. Fitting regression models to case-control data by maximum likelihood. "
        "Biometrika 1997;84:57-71."
    ),
    "Thomas 1977": (
        "Thomas DC. Addendum to: Liddell FDK, McDonald JC, Thomas DC. Methods of cohort analysis: "
        "appraisal by application to asbestos mining. J R Stat Soc A 1977;140:469-491."
    ),
}


def cited_in(text: str) -> list[str]:
    """In alphabetical order."""
    return [reference for name, reference in REFERENCES.items() if name in text]
