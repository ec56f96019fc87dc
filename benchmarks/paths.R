# Times glmnet on the files that paths.py wrote, and writes its path beside them.
# Arguments: folder, rows, columns, family, and the number of folds (0 for the path alone).
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
inside <- function(name) file.path(arguments[1], name)
numbers <- function(name) readBin(inside(name), "double", file.size(inside(name)) / 8)

x <- matrix(numbers("x"), as.integer(arguments[2]), as.integer(arguments[3]))
y <- numbers("y")
strengths <- numbers("strengths")
folds <- as.integer(arguments[5])

least <- Inf
begun <- Sys.time()
for (attempt in 1:5) {
  start <- Sys.time()
  fit <- if (folds) {
    cv.glmnet(x, y, family = arguments[4], lambda = strengths, foldid = numbers("fold"))
  } else {
    glmnet(x, y, family = arguments[4], lambda = strengths)
  }
  least <- min(least, as.numeric(Sys.time() - start, units = "secs"))
  if (as.numeric(Sys.time() - begun, units = "secs") > 5) break
}
writeBin(as.vector(as.matrix(coef(if (folds) fit$glmnet.fit else fit))), inside("coefficients"))
if (folds) writeBin(as.vector(fit$cvm), inside("cv_deviance"))
cat(least)
