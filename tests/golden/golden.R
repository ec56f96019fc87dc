# Writes golden.json beside this file: Rscript tests/golden/golden.R
# Simulated data, requests on it, and R's answers. Needs MASS, car, jsonlite, mgcv, sandwich and statmod.
set.seed(7)
n <- 48
d <- data.frame(
  x = round(runif(n, 0, 2), 2), z = round(rnorm(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
  w = round(runif(n, 0.5, 3), 1), f = sample(3, n, TRUE), o = round(runif(n, -0.2, 0.2), 2),
  e = round(runif(n, 0.5, 2), 1), m = sample(4:12, n, TRUE), site = sample(letters[1:9], n, TRUE)
)
mu <- exp(1.2 + 0.4 * d$x + 0.25 * (d$g == "b"))
d$normal <- round(rnorm(n, mu, 0.8), 3)
d$amount <- round(rgamma(n, 6, 6 / mu), 3)
d$count <- rpois(n, mu)
d$spread <- rnbinom(n, mu = mu, size = 2.5)
d$claim <- round(mgcv::rTweedie(mu, 1.4, 2.2), 3)
d$event <- rbinom(n, 1, plogis(-0.8 + 0.9 * d$x))
d$wins <- rbinom(n, d$m, plogis(-1.3 + 0.6 * d$x + rnorm(n, 0, 0.3)))
d$share <- d$wins / d$m
responses <- c(
  gaussian = "normal", binomial = "event", poisson = "count", gamma = "amount", inverse_gaussian = "amount",
  negative_binomial = "spread", tweedie = "claim", quasi_binomial = "share", quasi_poisson = "spread"
)
with_sigma <- c("gaussian", "gamma", "inverse_gaussian", "tweedie")
or <- function(value, otherwise) if (is.null(value)) otherwise else value
root <- function(f, range, ...) uniroot(f, range, tol = 1e-12, ...)$root
is_quasi <- function(model) startsWith(model$family, "quasi")

model <- function(family, terms = "x + g", ..., response = responses[[family]]) {
  found <- list(formula = paste(response, "~", terms), family = family, ...)
  if (response == "share") found$weights <- "m"
  found
}

r_family <- function(model, shape) {
  usual <- switch(model$family, gaussian = "identity", binomial = , quasi_binomial = "logit", "log")
  link <- make.link(sub("inverse_squared", "1/mu^2", or(model$link, usual)))
  switch(model$family,
    gaussian = gaussian(link), binomial = binomial(link), poisson = poisson(link), gamma = Gamma(link),
    inverse_gaussian = inverse.gaussian(link), quasi_binomial = quasibinomial(link),
    quasi_poisson = quasipoisson(link), negative_binomial = MASS::negative.binomial(shape, link),
    tweedie = statmod::tweedie(shape, c(log = 0, identity = 1, sqrt = 0.5)[[link$name]])
  )
}

# Frequencies are repeated rows here, and fixed coefficients are part of the offset.
rows_of <- function(model) {
  index <- if (is.null(model$frequencies)) 1:n else rep(1:n, d[[model$frequencies]])
  rows <- d[index, ]
  column <- function(name, otherwise) if (is.null(name)) rep(otherwise, nrow(rows)) else rows[[name]]
  X <- model.matrix(as.formula(model$formula), rows)
  terms <- attr(X, "assign")
  colnames(X) <- sub("g([abc])", "g[\\1]", colnames(X))
  held <- intersect(names(model$fixed), colnames(X))
  offset <- column(model$offset, 0) + log(column(model$exposure, 1))
  list(
    all = X, terms = terms, X = X[, setdiff(colnames(X), held), drop = FALSE], first = match(1:n, index),
    y = rows[[sub(" .*", "", model$formula)]] / column(model$trials, 1), site = rows$site,
    w = column(model$weights, 1), m = column(model$trials, 1), plain_offset = offset,
    offset = offset + drop(X[, held, drop = FALSE] %*% as.numeric(unlist(model$fixed[held])))
  )
}

# glm stops on a stalled deviance and keeps the weights of the step before, so it is restarted.
converged <- function(r, family) {
  X <- r$X
  control <- glm.control(1e-16, 100)
  start <- list(mustart = (r$y + 3 * mean(r$y)) / 4)
  for (round in 1:3) {
    arguments <- list(if (ncol(X)) r$y ~ 0 + X else r$y ~ 0, family, weights = r$w * r$m, offset = r$offset)
    fit <- suppressWarnings(do.call(glm, c(arguments, start, list(control = control))))
    start <- list(mustart = fitted(fit))
  }
  fit
}

log_likelihood <- function(model, r, mu, phi, shape) with(r, sum(switch(model$family,
  gaussian = dnorm(y, mu, sqrt(phi / w), log = TRUE),
  gamma = dgamma(y, w / phi, w / (phi * mu), log = TRUE),
  inverse_gaussian = statmod::dinvgauss(y, mu, dispersion = phi / w, log = TRUE),
  tweedie = mgcv::ldTweedie(y, mu, rep(shape, length(y)), phi / w)[, 1],
  poisson = w * dpois(y, mu, log = TRUE),
  negative_binomial = w * dnbinom(y, shape, mu = mu, log = TRUE),
  binomial = if (is.null(model$trials)) dbinom(round(y * w), w, mu, log = TRUE) else w * dbinom(round(y * m), m, mu, log = TRUE),
  NA
)))

# A maximum as the root of a five-point derivative, which gives more digits than optimize.
peak <- function(f, range, h = 1e-3) {
  root(function(at) f(at - 2 * h) - 8 * f(at - h) + 8 * f(at + h) - f(at + 2 * h), range)
}

maximum <- function(model) {
  r <- rows_of(model)
  best_phi <- function(fit, shape) {
    if (!is.null(model$fixed$sigma)) return(model$fixed$sigma^2)
    if (!model$family %in% with_sigma) return(1)
    at <- function(log) log_likelihood(model, r, fitted(fit), exp(log), shape)
    exp(peak(at, log(deviance(fit) / length(r$y)) + c(-1, 1)))
  }
  shape <- or(model$fixed$theta, model$fixed$power)
  is_free <- is.null(shape) && model$family %in% c("negative_binomial", "tweedie")
  shape <- or(shape, 1.5)
  for (round in 1:100) {
    fit <- converged(r, r_family(model, shape))
    phi <- best_phi(fit, shape)
    if (!is_free) break
    last <- shape
    at <- function(value) log_likelihood(model, r, fitted(fit), phi, value)
    shape <- if (model$family == "tweedie") peak(at, c(1.15, 1.85)) else exp(peak(function(log) at(exp(log)), c(-3, 6)))
    if (abs(shape / last - 1) < 1e-9) break
  }
  free_sigma <- model$family %in% with_sigma && is.null(model$fixed$sigma)
  estimated <- free_sigma || is_quasi(model)
  list(
    fit = fit, rows = r, shape = shape, phi = phi, estimated = estimated, df = if (estimated) df.residual(fit) else Inf,
    dispersion = if (estimated) sum(residuals(fit, "pearson")^2) / df.residual(fit) else phi,
    log_likelihood = log_likelihood(model, r, fitted(fit), phi, shape), k = ncol(r$X) + free_sigma + is_free
  )
}

holding <- function(model, values) modifyList(model, list(fixed = as.list(values)))

measures <- function(top) list(
  log_likelihood = top$log_likelihood, aic = 2 * top$k - 2 * top$log_likelihood,
  bic = log(length(top$rows$y)) * top$k - 2 * top$log_likelihood,
  deviance = deviance(top$fit), df_residual = df.residual(top$fit)
)

depth <- function(model, top, held, level) {
  k <- length(held)
  if (!top$estimated || "sigma" %in% held) return(qchisq(level, k) / 2)
  scaled <- k * qf(level, k, top$df)
  if (is_quasi(model)) scaled / 2 else length(top$rows$y) / 2 * log1p(scaled / top$df)
}

profile_ends <- function(model, top, name, centre, step, level) {
  gap <- function(value) {
    at <- maximum(holding(model, setNames(value, name)))
    fall <- top$log_likelihood - at$log_likelihood
    if (is_quasi(model)) fall <- (deviance(at$fit) - deviance(top$fit)) / (2 * top$dispersion)
    sqrt(max(fall, 0)) - sqrt(depth(model, top, name, level))
  }
  c(root(gap, centre - c(step[1], 0)), root(gap, centre + c(0, rev(step)[1])))
}

test_between <- function(smaller, larger, scaling) {
  df <- larger$k - smaller$k
  if (!scaling$estimated) {
    statistic <- 2 * (larger$log_likelihood - smaller$log_likelihood)
    return(list(df = df, statistic = statistic, p_value = pchisq(statistic, df, lower.tail = FALSE)))
  }
  statistic <- (deviance(smaller$fit) - deviance(larger$fit)) / (df * scaling$dispersion)
  list(df = df, statistic = statistic, p_value = pf(statistic, df, scaling$df, lower.tail = FALSE))
}

# car keeps theta at its estimate, so the negative binomial is refitted by MASS for each test.
type_two <- function(model, top) {
  formula <- as.formula(model$formula)
  rows <- cbind(if (is.null(model$frequencies)) d else d[rep(1:n, d$f), ], prior = top$rows$w, shift = top$rows$offset)
  control <- glm.control(1e-14, 100)
  if (model$family == "negative_binomial") {
    fit <- function(formula) suppressWarnings(MASS::glm.nb(formula, rows, control = control))
    return(do.call(rbind, lapply(labels(terms(formula)), function(term) {
      table <- anova(fit(update(formula, paste(". ~ . -", term))), fit(formula))
      data.frame(term, df = table[2, 6], statistic = table[2, 7], p_value = table[2, 8])
    })))
  }
  fit <- do.call(glm, list(formula, family(top$fit), rows, rows$prior, offset = rows$shift, control = control))
  table <- car::Anova(fit, test.statistic = if (top$estimated) "F" else "LR")[labels(terms(formula)), ]
  data.frame(term = rownames(table), df = table$Df, statistic = table[[if (top$estimated) 3 else 1]], p_value = table[[ncol(table)]])
}

fit_case <- function(model, ..., include = character()) {
  inference <- list(...)
  top <- maximum(model)
  fit <- top$fit
  r <- top$rows
  level <- or(inference$level, 0.95)
  kind <- or(inference$covariance, "model")
  covariance <- switch(kind,
    model = summary(fit)$cov.unscaled * top$dispersion,
    cluster = sandwich::vcovCL(fit, r$site, "HC0"), sandwich::vcovHC(fit, toupper(kind))
  )
  df <- if (kind == "cluster") length(unique(r$site)) - 1 else top$df
  b <- unname(coef(fit))
  se <- sqrt(unname(diag(covariance)))
  ends <- b + outer(se, qt((1 + c(-1, 1) * level) / 2, df))
  if (!is.null(inference$intervals)) {
    ends <- t(mapply(function(...) profile_ends(model, top, ..., level), colnames(r$X), b, 3.5 * se, USE.NAMES = FALSE))
  }
  table <- data.frame(
    name = colnames(r$X), estimate = b, std_error = se, statistic = b / se, p_value = 2 * pt(-abs(b / se), df),
    lower = ends[, 1], upper = ends[, 2]
  )[match(colnames(r$all), colnames(r$X)), ]
  table$estimate[is.na(table$name)] <- unlist(model$fixed[colnames(r$all)[is.na(table$name)]])
  table$name <- colnames(r$all)
  rownames(table) <- NULL
  null <- deviance(converged(modifyList(r, list(X = matrix(1, length(r$y)), offset = r$plain_offset)), family(fit)))
  reply <- c(measures(top), list(
    status = "converged", coefficients = table, dispersion = top$dispersion, n_observations = length(r$y),
    sigma = if (model$family %in% with_sigma) sqrt(top$phi) else NA, null_deviance = null,
    theta = if (model$family == "negative_binomial") top$shape else NA,
    power = if (model$family == "tweedie") top$shape else NA, deviance_explained = 1 - deviance(fit) / null
  ))
  per_row <- function(values) unname(values[r$first])
  effects <- table[c("estimate", "lower", "upper")]
  for (extra in include) reply[[extra]] <- switch(extra,
    fitted = per_row(fitted(fit)), covariance = unname(covariance), anova = type_two(model, top),
    residuals = sapply(c("response", "pearson", "deviance"), function(type) per_row(residuals(fit, type)), simplify = FALSE),
    influence = list(
      leverage = per_row(hatvalues(fit)), cooks_distance = per_row(cooks.distance(fit, dispersion = top$dispersion))
    ),
    ratios = exp(effects), standardised = effects * c(NA, unname(apply(r$all[, -1], 2, sd)))
  )
  request <- list(model = model, include = I(include))
  if (length(inference)) request$inference <- inference
  list(path = "/fit", request = request, reply = reply)
}

# Each axis is a start and a stop, which for one axis hold its interval.
surface_case <- function(model, ..., others = "profile") {
  ranges <- list(...)
  held <- names(ranges)
  top <- maximum(model)
  best <- setNames(as.list(coef(top$fit)), colnames(top$rows$X))
  if (model$family %in% with_sigma) best$sigma <- sqrt(top$phi)
  if (model$family == "tweedie") best$power <- top$shape
  if (model$family == "negative_binomial") best$theta <- top$shape
  grid <- expand.grid(lapply(ranges, function(range) seq(range[1], range[2], length.out = 4)))
  fits <- apply(grid, 1, function(point) maximum(holding(if (others == "hold") holding(model, best) else model, point)))
  shaped <- function(f) drop(matrix(sapply(fits, f), 4))
  reply <- list(
    log_likelihood = shaped(function(at) at$log_likelihood), deviance = shaped(function(at) deviance(at$fit)),
    sse = shaped(function(at) sum(at$rows$w * (at$rows$y - fitted(at$fit))^2)),
    maximum = list(parameters = best, log_likelihood = top$log_likelihood), contours = list()
  )
  if (others == "profile") {
    contour <- list(level = 0.95, log_likelihood = top$log_likelihood - depth(model, top, held, 0.95))
    if (length(held) == 1) {
      contour[c("lower", "upper")] <- profile_ends(model, top, held, best[[held]], abs(ranges[[1]] - best[[held]]), 0.95)
    }
    reply$contours <- list(contour)
  }
  axes <- lapply(held, function(name) list(parameter = name, start = ranges[[name]][1], stop = ranges[[name]][2], points = 4))
  list(path = "/surface", request = list(model = model, axes = axes, others = others, include = c("deviance", "sse")), reply = reply)
}

# Each model is nested in the next. An F test between Tweedie models takes the larger one's power for both.
compare_case <- function(...) {
  models <- list(...)
  tops <- lapply(models, maximum)
  reply <- lapply(seq_along(models), function(i) {
    if (i == 1) return(c(measures(tops[[i]]), p_value = NA))
    pair <- tops[i - 1:0]
    if (models[[i]]$family == "tweedie") {
      pair <- lapply(models[i - 1:0], function(model) maximum(holding(model, c(power = tops[[i]]$shape))))
    }
    c(measures(tops[[i]]), test_between(pair[[1]], pair[[2]], tops[[i]])["p_value"])
  })
  list(path = "/compare", request = list(models = models), reply = list(models = reply))
}

cases <- list()
add <- function(case, ...) cases[[paste(...)]] <<- case
links <- list(
  gaussian = c("identity", "log", "inverse", "sqrt"), binomial = c("logit", "probit", "cloglog", "cauchit"),
  poisson = c("log", "identity", "sqrt"), gamma = c("log", "inverse", "identity"),
  inverse_gaussian = c("log", "inverse_squared", "inverse", "identity"), tweedie = c("log", "sqrt"),
  negative_binomial = c("log", "sqrt", "identity"), quasi_binomial = c("logit", "probit", "log"), quasi_poisson = c("log", "sqrt")
)
rowwise <- c("fitted", "residuals", "influence")
for (family in names(links)) {
  for (link in links[[family]]) add(fit_case(model(family, link = link)), family, link)
  loaded <- model(family, weights = "w", frequencies = "f", offset = "o", link = links[[family]][2])
  if (family == "binomial") loaded <- modifyList(loaded, list(formula = "wins ~ x + g", trials = "m"))
  if (family == "quasi_binomial") loaded$weights <- "m"
  if (family %in% c("gamma", "inverse_gaussian")) loaded$link <- "identity"
  add(fit_case(loaded, include = c(rowwise, "covariance", "standardised")), family, "with weights, frequencies and an offset")
  add(fit_case(modifyList(loaded, list(formula = sub(" \\+ g", "", loaded$formula), link = NULL)), intervals = "profile", level = 0.9), family, "profile")
  add(fit_case(model(family, fixed = list(x = 0.3))), family, "with a fixed coefficient")
  add(fit_case(if (family == "negative_binomial") model(family) else model(family, "x * g + z", offset = "o"), include = "anova"), family, "anova")
  add(compare_case(model(family, "1"), model(family, "x"), model(family, "poly(x, 2) + g")), family, "compare")
  add(fit_case(loaded, covariance = "cluster", cluster = "site"), family, "cluster")
  kinds <- if (family %in% c("gaussian", "binomial", "gamma")) 0:3 else 3
  for (kind in paste0("hc", kinds)) add(fit_case(loaded, covariance = kind), family, kind)
}
add(fit_case(model("poisson", exposure = "e"), include = "ratios"), "exposure")
add(fit_case(model("binomial", exposure = "e", link = "cloglog")), "exposure under cloglog")
add(fit_case(model("binomial", response = "share"), intervals = "profile", include = c("ratios", rowwise)), "proportions")
add(fit_case(model("gamma", "x * g", weights = "w", frequencies = "f"), include = "anova"), "anova with frequencies")
add(fit_case(model("gaussian", fixed = list(sigma = 0.7)), intervals = "profile", include = "influence"), "fixed sigma")
add(fit_case(model("gamma", "x", fixed = list(sigma = 0.5)), intervals = "profile"), "gamma with a fixed sigma")
add(fit_case(model("negative_binomial", fixed = list(theta = 1.5)), intervals = "profile"), "fixed theta")
add(fit_case(model("tweedie", fixed = list(power = 1.7))), "fixed power")
add(fit_case(model("tweedie", fixed = list(sigma = 1.5))), "tweedie with a fixed sigma")
add(compare_case(model("negative_binomial", fixed = list(theta = 1)), model("negative_binomial")), "compare theta")
add(compare_case(model("gamma", fixed = list(x = 0.1)), model("gamma")), "compare a fixed coefficient")

add(surface_case(model("gaussian", weights = "w"), x = c(1, 4)), "surface gaussian")
add(surface_case(model("gaussian"), sigma = c(0.4, 1.5)), "surface sigma")
add(surface_case(model("gamma"), sigma = c(0.2, 0.8)), "surface gamma sigma")
add(surface_case(model("negative_binomial"), theta = c(0.5, 20)), "surface theta")
add(surface_case(model("tweedie", "x"), power = c(1.15, 1.8)), "surface power")
for (others in c("profile", "hold")) {
  add(surface_case(model("binomial"), x = c(-1, 3), `g[b]` = c(-2, 2), others = others), "surface binomial", others)
  add(surface_case(model("gamma"), sigma = c(0.2, 0.8), x = c(0, 1), others = others), "surface gamma", others)
  add(surface_case(model("negative_binomial"), x = c(-0.5, 1), `g[b]` = c(-1, 1), others = others), "surface negative binomial", others)
  add(surface_case(model("negative_binomial"), x = c(0, 1), theta = c(0.5, 9), others = others), "surface with theta", others)
  add(surface_case(model("tweedie"), x = c(0, 1), `g[b]` = c(-0.5, 1), others = others), "surface tweedie", others)
  add(surface_case(model("tweedie"), power = c(1.2, 1.7), sigma = c(1, 2), others = others), "surface with power", others)
}

densities <- expand.grid(y = c(0, 0.02, 0.9, 3, 11), power = c(1.01, 1.1, 1.5, 1.9, 1.99), dispersion = c(0.002, 0.3, 5))
densities$log_density <- with(densities, mapply(function(y, p, phi) mgcv::ldTweedie(y, 2, p, phi)[1], y, power, dispersion))

json <- function(value, digits, ...) jsonlite::toJSON(value, auto_unbox = TRUE, digits = I(digits), na = "null", ...)
folder <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
writeLines(c(
  paste0('{"data": ', json(d, 17, dataframe = "columns"), ","),
  paste0('"tweedie at mean 2": ', json(densities, 14, dataframe = "columns"), ","),
  '"cases": {', paste0('"', names(cases), '": ', sapply(cases, json, 10), collapse = ",\n"), "}}"
), file.path(folder, "golden.json"))
