# Seconds for one bag of parametric IP bagging, fit and predict, in a plain serial loop.
suppressMessages({library(mvtnorm); library(ranger); library(e1071)})
arguments <- commandArgs(TRUE)
learner <- arguments[1]
bags <- as.integer(arguments[2])
sample <- read.csv("sample.csv")
test <- read.csv("test.csv")
features <- grep("^x", names(sample), value = TRUE)
strata <- split(sample, list(sample$y, sample$exposed))

one_bag <- function() {
  parts <- lapply(strata, function(s) {
    x <- as.matrix(s[features])
    cbind(y = s$y[1], exposed = s$exposed[1], rmvnorm(nrow(s) * s$weight[1], colMeans(x), cov(x)))
  })
  train <- as.data.frame(do.call(rbind, parts))
  train$y <- factor(train$y)
  switch(learner,
    glm = predict(glm(y ~ ., binomial, train), test, type = "response"),
    forest = predict(
      ranger(y ~ ., train, num.trees = 1, probability = TRUE, replace = FALSE,
             sample.fraction = 1, oob.error = FALSE, num.threads = 1), test, num.threads = 1
    )$predictions[, 2],
    naive_bayes = predict(naiveBayes(y ~ ., train), test, type = "raw")[, 2])
}
invisible(one_bag())
cat(system.time(for (b in seq_len(bags)) one_bag())[["elapsed"]] / bags)
