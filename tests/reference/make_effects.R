# Makes effects.json from cohort.csv. Run in this folder: Rscript make_effects.R
suppressMessages({library(survey); library(jsonlite); library(mitools); library(glmnet)})
d <- transform(read.csv("cohort.csv"), old = as.integer(age > 50))
packages <- c("base", "survey", "mitools", "glmnet")
values <- list(versions = sapply(packages, function(p) as.character(packageVersion(p)), simplify = FALSE))
estimated <- function(e) list(estimate = unname(coef(e)), se = as.numeric(SE(e)))
tight <- glm.control(epsilon = 1e-15, maxit = 500)
design <- twophase(list(~id, ~id), strata = list(NULL, ~interaction(y, z)), subset = ~sampled, data = d)
sample <- d[d$sampled, ]
known <- svydesign(~1, probs = ~p, strata = ~interaction(y, z), data = sample)

by <- svyby(~cost, ~toupper(g), known, svymean, covmat = TRUE)
values$means <- estimated(by)
values$ratio_of_means <- estimated(svycontrast(by, quote(B / A)))
values$totals <- estimated(svyby(~cost, ~g, design, svytotal))
values$quantiles <- unname(svyquantile(~cost, known, c(0.25, 0.5, 0.9), qrule = "math")$cost)
test <- svychisq(~g + old, known)
values$association <- unname(c(test$statistic, test$parameter, test$p.value))

m <- svyglm(y ~ x * g + I(x^2), design, family = quasibinomial(), control = tight)
values$curve <- lapply(c(a = 0, c = 1), function(k) estimated(svycontrast(m, c(x = 1.5, `I(x^2)` = 0.75, `x:gc` = 1.5 * k))))
values$bend <- as.numeric(regTermTest(m, ~I(x^2))$p)
values$modified <- as.numeric(regTermTest(m, ~x:g)$Ftest)
values$derived <- estimated(svycontrast(m, quote(exp(gb) / (1 + x * x))))

joint <- glm(y ~ z * old + x, binomial, sample, control = tight)
values$reri <- estimated(svycontrast(joint, quote(exp(z + old + `z:old`) - exp(z) - exp(old) + 1)))

fits <- lapply(1:4, function(k) {
  filled <- transform(sample, x = ifelse(id %% 4 == 0, sin(k * id), x))
  svyglm(cost ~ x, svydesign(~1, probs = ~p, data = filled))
})
pooled <- MIcombine(fits)
values$pooled <- list(params = unname(coef(pooled)), cov = unname(vcov(pooled)))

lasso <- glmnet(as.matrix(sample[c("x", "age", "cost", "proxy")]), sample$y, "binomial", lambda = c(0.1, 0.02), offset = rep(log(sum(1 / sample$p[sample$y == 0]) / sum(sample$y == 0) / (sum(1 / sample$p[sample$y == 1]) / sum(sample$y == 1))), nrow(sample)), thresh = 1e-14)
values$lasso <- list(params = as.numeric(coef(lasso)[, 2]), prevalence = weighted.mean(sample$y, 1 / sample$p))
write_json(values, "effects.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
