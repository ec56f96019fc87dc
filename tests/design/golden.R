# Writes golden.json beside this file: Rscript tests/design/golden.R
# For each formula: R's column names, X'y on the data, and the rows of X for new data.
library(splines)
set.seed(1)
n <- 48
d <- data.frame(
  y = round(rnorm(n), 2), x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2),
  t = pmax(round(rnorm(n, 0.3), 1), 0), k = sample(c(2, 10, 4), n, TRUE),
  a = sample(c("p", "q"), n, TRUE), b = sample(c("u", "v", "w"), n, TRUE), c = sample(c("f", "g", "h"), n, TRUE)
)
new <- data.frame(
  x = c(0.2, 4, 14), z = c(-5, 0.1, 4), t = c(0, 0.5, 1), k = c(10, 2, 4),
  a = c("q", "p", "q"), b = c("w", "u", "v"), c = c("g", "h", "f")
)
center <- function(z) z - mean(d$z)
formulas <- c(
  "1", "x", "0 + x", "z + x - 1", "-1 + a", "x - 0", "0 + x + 1", "x - (z - 1)", "x + x", ".", ". - b - z",
  "(. - a - b - c)^2", ". + log(x)", "a * b", "b:a", "a:b + a", "b:a + a + b", "a * b * c", "a * b * c - a:b",
  "a:b:c + a:b", "a:b + a:c", "a:b + a:b:c + c", "0 + a + b", "0 + x + b + a", "0 + a * b", "0 + a:b", "0 + x:b",
  "0 + x + x:b", "0 + x:a + x:b", "0 + b:x + a", "x:b", "x * b", "b / x", "a / b", "a / b / x", "(a + b) / c",
  "a / (b + x)", "(a + b) * (x + z)", "(a + b):(c + x)", "(a + b + x)^2", "(a + b + c + x)^3 - a:x",
  "(a + x)^5", "x:z + x:a", "x:z:a + x:z", "x + x^2", "factor(k)", "factor(k) * a", "factor(k / 4):x",
  "log(x) + log1p(t) + log2(x) + log10(x) + exp(z) + sqrt(x) + abs(z) + sin(x) + cos(z)",
  "I(x^2) + I(-x^2) + I(2^-z) + I(z / x * 3) + I(x - z - 1) + I((x - 1.50)**3) + I(1e3 * x)",
  "scale(x)", "center(z):a", "poly(x, 1)", "poly(x, 4)", "poly(log(x), degree = 2)", "poly(z, 3, raw=TRUE)",
  "poly(x, 2) * b", "b:poly(x, 2):a", "poly(x, 2):poly(z, 3)", "bs(x)", "bs(x, 6)", "bs(z, df = 5, degree = 2)",
  "bs(z, 3, degree = 1)", "bs(t, 7)", "ns(x, 1)", "ns(x, 2)", "ns(z, df = 5)", "ns(t, 4)", "a * ns(x, 3)",
  "x + offset(z)"
)
texts <- function(v) paste0("[", paste(sprintf('"%s"', v), collapse = ", "), "]")
numbers <- function(v) paste0("[", paste(sprintf("%.13g", v), collapse = ", "), "]")
columns <- function(frame) {
  each <- sapply(frame, function(v) if (is.character(v)) texts(v) else numbers(v))
  paste0("{", paste0('"', names(frame), '": ', each, collapse = ",\n  "), "}")
}
case <- function(right) {
  fit <- lm(as.formula(paste("y ~", right)), d)
  X <- model.matrix(fit)
  right_side <- delete.response(terms(fit))
  at_new <- model.matrix(right_side, suppressWarnings(model.frame(right_side, new, xlev = fit$xlevels)))
  sprintf(
    '"y ~ %s": {"terms": %s, "names": %s, "products": %s, "new": %s}', right,
    texts(labels(terms(fit))), texts(colnames(X)), numbers(crossprod(X, d$y)), numbers(t(at_new))
  )
}
# The fit that tests/predict/format_1.json holds.
kept <- predict(lm(y ~ a * b + poly(x, 2) + ns(z, 3) + scale(t) + factor(k), d), new, se.fit = TRUE)
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
cat(
  '{"data": ', columns(d), ',\n"new": ', columns(new),
  ',\n"kept_fit": ', columns(list(mean = kept$fit, std_error = kept$se.fit)), ',\n"cases": {\n',
  paste(sapply(formulas, case), collapse = ",\n"), "\n}}\n",
  sep = "", file = file.path(here, "golden.json")
)
