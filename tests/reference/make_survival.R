# Makes follow_up.csv and survival.json. Run in this folder: Rscript make_survival.R
suppressMessages({library(survey); library(survival); library(jsonlite)})
set.seed(20270104)
N <- 900
d <- data.frame(id = 1:N, x = round(rnorm(N), 3), z = rbinom(N, 1, 0.3), site = sample(3, N, TRUE))
times <- cbind(runif(N, 2, 12), rexp(N, 0.015 * exp(0.6 * d$x + 0.5 * d$z)), rexp(N, 0.03 * exp(0.3 * d$x)))
d$time <- ceiling(apply(times, 1, min) * 4) / 4
d$status <- apply(times, 1, which.min) - 1
d$died <- as.integer(d$status == 1)
d$age <- sample(50:56, N, TRUE)
d$shift <- round(runif(N), 2)
d$subcohort <- runif(N) < ifelse(d$z == 1, 0.3, 0.15)
write.csv(d, "follow_up.csv", row.names = FALSE)

d$sampled <- d$subcohort | d$died == 1
d$cell <- interaction(d$died, d$z)
two <- twophase(list(~id, ~id), strata = list(NULL, ~cell), subset = ~sampled, data = d)
s <- transform(d, w = 1 / ave(as.numeric(sampled), cell))[d$sampled, ]
fitted <- function(m) list(params = unname(coef(m)), cov = unname(vcov(m)))
values <- list(versions = sapply(c("base", "survey", "survival"), function(p) as.character(packageVersion(p)), simplify = FALSE))
models <- list(
  plain = Surv(time, died) ~ x + z,
  entry = Surv(age, age + time, died) ~ x + z + strata(site),
  offset = Surv(time, died) ~ x + factor(site) + offset(shift))
for (name in names(models)) for (ties in c("efron", "breslow")) {
  values$weighted[[name]][[ties]] <- fitted(eval(bquote(svycoxph(.(models[[name]]), two, method = .(ties)))))
  values$none[[name]][[ties]] <- fitted(coxph(models[[name]], s, ties = ties, eps = 1e-13, toler.chol = 1e-15))
}
new <- data.frame(x = c(0, 1.5), z = c(0, 1))
breslow <- coxph(Surv(time, died) ~ x + z, s, weights = w, ties = "breslow")
values$risk <- 1 - as.numeric(summary(survfit(breslow, new), times = 5)$surv)
both <- coxph(Surv(time, factor(status)) ~ x + z, s, weights = w, id = id, ties = "breslow")
values$absolute_risk <- as.numeric(summary(survfit(both, new), times = 5)$pstate[1, , 2])
km <- summary(survfit(Surv(time, died) ~ z, s, weights = w, id = id, robust = TRUE), times = c(2, 5))
values$km <- list(survival = km$surv, se = km$std.err, at_risk = km$n.risk)
aj <- summary(survfit(Surv(age, age + time, factor(status)) ~ 1, s, weights = w, id = id), times = c(55, 60))
values$aj <- list(risk = aj$pstate[, 2], se = aj$std.err[, 2])
index <- concordance(Surv(time, died) ~ round(x), s, weights = w, reverse = TRUE)
values$concordance <- index$concordance
write_json(values, "survival.json", digits = I(15), auto_unbox = TRUE)
