# Makes cohort.csv, scores.csv and r_values.json. Run in this folder: Rscript make_reference.R
suppressMessages({library(survey); library(brglm2); library(logistf); library(pROC); library(jsonlite)})
set.seed(20270102)
N <- 1500
cohort <- data.frame(id = 1:N, z = rbinom(N, 1, 0.2), age = round(runif(N, 30, 70)))
cohort$x <- round(rnorm(N) + 0.5 * cohort$z, 3)
cohort$proxy <- round(cohort$x + rnorm(N, sd = 0.6), 3)
cohort$g <- sample(c("a", "b", "c"), N, TRUE)
cohort$time <- round(runif(N, 0.5, 3), 2)
eta <- with(cohort, -2.6 + 0.35 * x + 0.4 * z + 0.3 * (g == "b"))
cohort$y <- rbinom(N, 1, plogis(eta))
cohort$count <- rpois(N, cohort$time * exp(eta + 2 + cohort$y))
cohort$cost <- round(rgamma(N, 3, 3 / exp(1 + 0.2 * cohort$x + 0.5 * cohort$y)), 3)
cohort$cell <- interaction(cohort$y, cohort$z)
take <- function(rows) rows[sample.int(length(rows), min(length(rows), 70))]
cohort$sampled <- cohort$id %in% unlist(lapply(split(cohort$id, cohort$cell), take))
cohort$p <- round(ave(as.numeric(cohort$sampled), cohort$cell) * runif(N, 0.6, 1), 4)
write.csv(cohort[names(cohort) != "cell"], "cohort.csv", row.names = FALSE)
sample <- cohort[cohort$sampled, ]
sample$w <- ifelse(sample$y == 1, 0.02 / mean(sample$y), 0.98 / mean(1 - sample$y))

two <- twophase(list(~id, ~id), strata = list(NULL, ~cell), subset = ~sampled, data = cohort)
designs <- list(
  two_phase = two,
  weights = svydesign(~1, probs = ~p, data = sample),
  stratified_weights = svydesign(~1, probs = ~p, strata = ~cell, data = sample),
  case_control = svydesign(~1, weights = ~w, strata = ~y, data = sample),
  raking = calibrate(two, ~ age + proxy + g, phase = 2, calfun = "raking", epsilon = 1e-13),
  linear = calibrate(two, ~ age + proxy + g, phase = 2, calfun = "linear"),
  post_stratified = calibrate(two, ~ cell * I(age > 50), phase = 2, calfun = "linear"))
models <- list(
  logit = list(y ~ g + x * z, quasibinomial()),
  probit = list(y ~ g + x * z, quasibinomial("probit")),
  cloglog = list(y ~ g + x, quasibinomial("cloglog")),
  log_binomial = list(y ~ g + x, quasibinomial("log")),
  poisson = list(count ~ g + x + offset(log(time)), quasipoisson()),
  gaussian = list(cost ~ g + x, gaussian()),
  gamma_log = list(cost ~ g + x, Gamma("log")),
  gamma = list(cost ~ g + z, Gamma()))
tight <- glm.control(epsilon = 1e-15, maxit = 500)
record <- function(fit) list(params = unname(coef(fit)), cov = unname(vcov(fit)[, , drop = FALSE]), df = fit$df.residual)
svy <- function(model, design) {
  fit <- suppressWarnings(do.call(svyglm, list(model[[1]], design, family = model[[2]], control = tight)))
  # glm's weights lag one step behind its coefficients, so restart it at the solution.
  for (again in 1:8) fit <- suppressWarnings(do.call(svyglm,
    list(model[[1]], design, family = model[[2]], control = tight, start = unname(coef(fit)))))
  record(fit)
}
summarise <- function(estimate) list(estimate = unname(coef(estimate)), se = unname(as.vector(SE(estimate))))
values <- list(versions = c(
  list(R = as.character(getRversion())),
  sapply(c("survey", "brglm2", "logistf", "pROC"), function(p) as.character(packageVersion(p)), simplify = FALSE)))
values$glm <- lapply(designs, function(d) lapply(models, svy, design = d))
values$subgroup <- lapply(designs, function(d) svy(models$logit, subset(d, age > 45)))
# subset() of a calibrated two-phase design drops the calibration residuals of the rows outside
# the subgroup. Fitting both sides at once keeps them, so that is the reference there.
for (name in c("raking", "linear", "post_stratified")) {
  d <- update(designs[[name]], old = as.numeric(age > 45), b = g == "b", c = g == "c")
  both <- svy(list(y ~ 0 + I(old * cbind(1, b, c, x, z, x * z)) + I((1 - old) * cbind(1, x)), quasibinomial()), d)
  values$subgroup[[name]][c("params", "cov")] <- list(both$params[1:6], both$cov[1:6, 1:6])
}
values$empty_strata <- lapply(designs[1:4], function(d) svy(list(y ~ x, quasibinomial()), subset(d, z == 1)))
values$mean <- lapply(designs, function(d) summarise(svymean(~ x + g, d)))
values$total <- lapply(designs, function(d) summarise(svytotal(~ x + g, d)))
test <- regTermTest(svyglm(y ~ g + x * z, two, family = quasibinomial(), control = tight), ~g)
values$term_test <- list(F = as.numeric(test$Ftest), p = as.numeric(test$p))

fraction <- tapply(cohort$sampled, list(cohort$y, cohort$z), mean)
sample$shift <- log(fraction[2, ] / fraction[1, ])[sample$z + 1]
reduced <- function(formula, type)
  record(glm(formula, binomial, sample, method = "brglmFit", type = type, epsilon = 1e-13, maxit = 500))
for (type in c("correction", "AS_mean")) values$brglm[[type]] <- list(
  none = reduced(y ~ g + x * z, type), prior = reduced(y ~ g + x * z + offset(shift), type))
firth <- logistf(y ~ g + x * z, sample, control = logistf.control(xconv = 1e-10, gconv = 1e-10, maxit = 500),
                 plcontrol = logistpl.control(xconv = 1e-10, lconv = 1e-10, maxit = 500))
values$logistf <- list(lower = unname(firth$ci.lower), upper = unname(firth$ci.upper), p = unname(firth$prob),
                       flic = unname(flic(firth)$predict))

scores <- data.frame(y = rbinom(400, 1, 0.3))
scores$a <- round(rnorm(400) + scores$y, 1)
scores$b <- round(0.6 * scores$a + rnorm(400) + 0.2 * scores$y)
write.csv(scores, "scores.csv", row.names = FALSE)
curve <- function(score, rows = TRUE) roc(scores$y[rows], score[rows], levels = c(0, 1), direction = "<")
a <- curve(scores$a); b <- curve(scores$b)
tested <- function(t) list(statistic = unname(t$statistic), p = t$p.value, limits = as.numeric(t$conf.int))
values$pROC <- list(
  auc = as.numeric(auc(a)), variance = var(a), limits = as.numeric(ci.auc(a))[c(1, 3)],
  covariance = cov(a, b), variance_b = var(b),
  sensitivity = rev(a$sensitivities), specificity = rev(a$specificities),
  paired = sapply(c("two.sided", "greater", "less"), function(s) tested(roc.test(a, b, alternative = s)), simplify = FALSE),
  unpaired = tested(roc.test(curve(scores$a, 1:150), curve(scores$b, 151:400), paired = FALSE)))
write_json(values, "r_values.json", digits = I(15), auto_unbox = TRUE)
