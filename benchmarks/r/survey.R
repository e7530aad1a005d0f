# Seconds for design, fit and standard errors with survey's approximate two-phase variance.
suppressMessages(library(survey))
cohort <- read.csv("cohort.csv")
cohort$id <- seq_len(nrow(cohort))
cohort$sampled <- cohort$sampled == "True"
analyse <- function() {
  design <- twophase(list(~id, ~id), strata = list(NULL, ~ interaction(y, s)), subset = ~sampled,
                     data = cohort, method = "approx")
  SE(svyglm(y ~ g * x1 + x2 + x3, design, family = quasibinomial()))
}
if (nrow(cohort) < 1e6) invisible(analyse())
cat(system.time(analyse())[["elapsed"]])
