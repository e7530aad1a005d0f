# Seconds for clogit or for a clustered svyglm, from a data frame to standard errors.
suppressMessages({library(survey); library(survival)})
d <- read.csv("data.csv")
run <- if (commandArgs(TRUE) == "matched") function() vcov(clogit(y ~ g + x1 + x2 + x3 + strata(set), d)) else function() {
  design <- svydesign(~cluster, strata = ~s, weights = ~w, data = d, nest = TRUE)
  vcov(svyglm(y ~ g + x1 + x2 + x3, design, family = quasibinomial()))
}
times <- c()
while (sum(times) < 2 && length(times) < 40) times <- c(times, system.time(run(), gcFirst = FALSE)[[3]])
cat(median(times))
