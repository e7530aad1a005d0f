# Seconds for a robust coxph, and for twophase and svycoxph, from a data frame to standard errors.
suppressMessages({library(survey); library(survival); library(jsonlite)})
d <- read.csv("data.csv")
formula <- reformulate(paste0("x", 0:9), "Surv(time, died)")
timed <- function(run) {
  times <- c()
  while (sum(times) < 1.5 && length(times) < 40) times <- c(times, system.time(run(), gcFirst = FALSE)[[3]])
  median(times)
}
d$sampled <- d$subcohort == 1 | d$died == 1
cat(toJSON(auto_unbox = TRUE, list(
  coxph = timed(function() {
    s <- transform(d, w = 1 / ave(as.numeric(sampled), died))[d$sampled, ]
    environment(formula) <- environment()
    vcov(coxph(formula, s, weights = w, robust = TRUE))
  }),
  svycoxph = timed(function() {
    design <- twophase(list(~1, ~1), strata = list(NULL, ~died), subset = ~sampled, data = d, method = "approx")
    vcov(svycoxph(formula, design))
  }))))
