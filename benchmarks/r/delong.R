# Seconds for pROC's paired test, from the scores.
suppressMessages(library(pROC))
scores <- read.csv("scores.csv")
curve <- function(score) roc(scores$y, score, levels = c(0, 1), direction = "<")
test <- function() roc.test(curve(scores$a), curve(scores$b), method = "delong")
invisible(test())
runs <- if (nrow(scores) < 1e5) 50 else 2
cat(system.time(for (i in seq_len(runs)) test())[["elapsed"]] / runs)
