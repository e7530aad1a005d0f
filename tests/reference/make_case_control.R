# Makes case_control.json from cohort.csv. Run in this folder: Rscript make_case_control.R
suppressMessages({library(survey); library(survival); library(jsonlite)})
d <- transform(read.csv("cohort.csv"), psu = id %% 4, region = id %/% 300 %% 5, high = as.integer(count > 0))
tight <- glm.control(epsilon = 1e-15, maxit = 500)
fitted <- function(m, keep = TRUE) list(params = unname(coef(m)[keep]), cov = unname(vcov(m)[keep, keep]), df = m$df.residual)
estimated <- function(e) list(estimate = unname(coef(e)), se = as.numeric(SE(e)))
packages <- c("base", "survey", "survival")
values <- list(versions = sapply(packages, function(p) as.character(packageVersion(p)), simplify = FALSE))

sample <- d[d$sampled, ]
values$plain <- fitted(glm(y ~ g + x, binomial, sample, control = tight), -1)
values$stratified <- fitted(glm(y ~ factor(z) + g + x, binomial, sample, control = tight), -(1:2))
for (size in c(2, 5, 40)) {
  d$set <- d$id %/% size
  values$conditional[[as.character(size)]] <- fitted(clogit(high ~ g + x + strata(set), d, eps = 1e-13, toler.chol = 1e-15))[1:2]
}

survey <- svydesign(~psu, strata = ~region, probs = ~p, data = d, nest = TRUE)
designs <- list(
  stratified = survey,
  unstratified = svydesign(~I(id %/% 25), probs = ~p, data = d),
  calibrated = calibrate(survey, ~age, c(20000, 1e6)))
values$clusters <- lapply(designs, function(design) list(
  logit = fitted(svyglm(y ~ g + x, design, family = quasibinomial(), control = tight)),
  subgroup = fitted(svyglm(cost ~ x, subset(design, id > 400 & age > 40))),
  mean = estimated(svymean(~ x + g, design)),
  total = estimated(svytotal(~ x + g, design))))
write_json(values, "case_control.json", digits = I(15), auto_unbox = TRUE)
