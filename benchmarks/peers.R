# Times R on the files that peers.py wrote. Prints the seconds and the difference from our answer.
# Arguments: folder, task (glmnet or confint), family.
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- numbers("y")
x <- matrix(numbers("numbers"), length(y))
codes <- matrix(numbers("codes"), length(y))
ours <- numbers("ours")
timed <- function(work) {
  seconds <- system.time(theirs <- as.vector(work()))[["elapsed"]]
  c(seconds, max(abs(theirs - ours)) / max(abs(theirs)))
}

if (arguments[2] == "confint") {
  fit <- glm(y ~ x, family = arguments[3])
  runs <- replicate(3, timed(function() suppressMessages(confint(fit))))
  cat(min(runs[1, ]), runs[2, 1])
} else {
  suppressMessages(library(glmnet))
  for (column in seq_len(ncol(codes))) {
    x <- cbind(x, Matrix::sparseMatrix(seq_along(y), codes[, column] + 1, x = 1)[, -1])
  }
  for (threshold in 10^-(7:14)) {
    run <- timed(function() as.matrix(coef(glmnet(x, y, arguments[3], lambda = 0, thresh = threshold))))
    if (run[2] <= 1e-4 || run[1] > 10) break
  }
  cat(run)
}
