# Models of every family, and their fit statistics from one lm, glm, polr or lmer fit each.

# `x` has the centred design columns, `term` the term number of each, and `rows` the indices of
# the rows of `data` that are used. `y` is a matrix or a factor.
build_model <- function(formula, data, weights = NULL, family = "gaussian", statistic = "r2",
                        missing = "listwise", has_random_terms = FALSE) {
  formula <- as.formula(formula, env = globalenv())
  rownames(data) <- NULL
  # do.call puts the weights in the call, so that no column can shadow them.
  frame <- do.call(model.frame, list(
    if (has_random_terms) lme4::subbars(formula) else formula, data = data, weights = weights,
    na.action = if (missing == "listwise") na.omit else na.pass, drop.unused.levels = TRUE))
  fixed_terms <- if (has_random_terms) terms(lme4::nobars(formula)) else terms(frame)
  x <- model.matrix(fixed_terms, frame)
  y <- model.response(frame)
  if (is.character(y)) y <- factor(y)
  fill <- function(values, default) if (is.null(values)) rep(default, nrow(x)) else as.numeric(values)
  rows <- setdiff(seq_len(nrow(data)), attr(frame, "na.action"))
  model <- list(
    x = sweep(x[, -1, drop = FALSE], 2, colMeans(x[, -1, drop = FALSE], na.rm = TRUE)),
    y = if (is.factor(y)) y else as.matrix(y + 0), w = fill(model.weights(frame), 1),
    offset = fill(model.offset(frame), 0), rows = rows, term = attr(x, "assign")[-1],
    factors = attr(fixed_terms, "factors") > 0, statistic = statistic, missing = missing,
    family = families[[if (has_random_terms) "mixed" else family]],
    bars = if (has_random_terms) lme4::findbars(formula),
    data = if (has_random_terms) data[rows, , drop = FALSE])
  if (NCOL(y) == 2) model$w[rowSums(y) == 0] <- 0
  is_observed <- switch(missing,
    listwise = TRUE,
    pairwise = !is.na(get_linear_response(model)),
    em = rowSums(!is.na(cbind(model$x, get_linear_response(model)))) > 0)
  select_rows(model, which(is_observed & !is.na(model$w)))
}

# A model whose rows have exactly the correlations of `covariance`.
build_covariance_model <- function(formula, covariance, names, n, statistic) {
  root <- compute_matrix_root(matrix(covariance, length(names)))
  data <- setNames(as.data.frame(rbind(root, -root)), names)
  c(build_model(formula, data, statistic = statistic), list(n = c(n, NA)[1]))
}

select_rows <- function(model, rows) {
  for (name in c("x", "y", "w", "offset", "rows", "data")) {
    values <- model[[name]]
    model[[name]] <- if (is.null(dim(values))) values[rows] else values[rows, , drop = FALSE]
  }
  model
}

count_observations <- function(model) if (is.null(model[["n"]])) sum(model$w > 0) else model[["n"]]

get_linear_response <- function(model) as.numeric(model$y) - model$offset

get_design <- function(model, columns) cbind(1, model$x[, columns, drop = FALSE])

# A square matrix whose cross-product is `covariance`.
compute_matrix_root <- function(covariance) {
  spectrum <- eigen(cov2cor(covariance), symmetric = TRUE)
  sweep(sqrt(pmax(spectrum$values, 0)) * t(spectrum$vectors), 2, sqrt(diag(covariance)), "*")
}

estimate_pairwise_covariance <- function(z, w) {
  estimate <- function(i, j) {
    rows <- complete.cases(z[, c(i, j)])
    cov.wt(z[rows, c(i, j)], w[rows] / sum(w[rows]), cor = TRUE, method = "ML")
  }
  indices <- seq_len(ncol(z))
  deviations <- sqrt(sapply(indices, function(i) estimate(i, i)$cov[1]))
  outer(indices, indices, Vectorize(function(i, j) estimate(i, j)$cor[1, 2])) * tcrossprod(deviations)
}

# The maximum-likelihood covariance of multivariate normal rows, by the EM algorithm.
estimate_em_covariance <- function(z, w) {
  z <- scale(z)
  w <- w / sum(w)
  patterns <- split(seq_len(nrow(z)), do.call(paste0, as.data.frame(0L + is.na(z))))
  means <- numeric(ncol(z))
  covariance <- diag(ncol(z))
  for (iteration in 1:20000) {
    completed <- z
    residual_covariance <- 0 * covariance
    for (rows in patterns) {
      m <- is.na(z[rows[1], ])
      if (!any(m)) next
      slopes <- solve(covariance[!m, !m], covariance[!m, m, drop = FALSE])
      completed[rows, m] <- t(means[m] + crossprod(slopes, t(z[rows, !m, drop = FALSE]) - means[!m]))
      residual_covariance[m, m] <- residual_covariance[m, m] +
        sum(w[rows]) * (covariance[m, m] - covariance[m, !m, drop = FALSE] %*% slopes)
    }
    estimate <- cov.wt(completed, w, method = "ML")
    change <- max(abs(estimate$cov + residual_covariance - covariance), abs(estimate$center - means))
    means <- estimate$center
    covariance <- estimate$cov + residual_covariance
    if (change < 1e-13) return(covariance * tcrossprod(attr(z, "scaled:scale")))
  }
  stop("The EM algorithm did not converge in 20000 iterations.")
}

# A matrix whose cross-product is the covariance of the predictors and then `y`.
build_covariance_factor <- function(model, y = get_linear_response(model)) {
  z <- cbind(model$x, y)
  w <- model$w / sum(model$w)
  switch(model$missing,
    listwise = sqrt(w) * sweep(z, 2, colSums(w * z)),
    pairwise = compute_matrix_root(estimate_pairwise_covariance(z[w > 0, ], w[w > 0])),
    em = compute_matrix_root(estimate_em_covariance(z[w > 0, ], w[w > 0])))
}

# Each create_*_scorer returns a function from the included columns to the fit statistic.
create_linear_scorer <- function(model) {
  z <- build_covariance_factor(model)
  y <- z[, ncol(z)]
  n <- count_observations(model)
  function(columns) {
    fit <- lm.fit(z[, which(columns), drop = FALSE], y)
    correction <- switch(model$statistic, r2 = 1, adjusted_r2 = (n - 1) / (n - 1 - fit$rank))
    1 - correction * sum(fit$residuals^2) / sum(y^2)
  }
}

create_likelihood_scorer <- function(model) {
  null_fit <- model$family$fit_columns(model, logical(ncol(model$x)))
  function(columns) {
    log_likelihood <- model$family$fit_columns(model, columns)$log_likelihood
    cox_snell <- -expm1(2 * (null_fit$log_likelihood - log_likelihood) / null_fit$n)
    switch(model$statistic,
      mcfadden = 1 - log_likelihood / null_fit$log_likelihood,
      cox_snell = cox_snell,
      nagelkerke = cox_snell / -expm1(2 * null_fit$log_likelihood / null_fit$n))
  }
}

# The quasi families give glm's fits, without its rounding of fractional weights.
fit_glm <- function(model, columns, y, w, family) {
  glm.fit(get_design(model, columns), y, w, offset = model$offset, family = family,
          control = list(epsilon = 1e-13, maxit = 100))
}

fit_binomial <- function(model, columns) {
  y <- if (is.factor(model$y)) cbind(model$y != levels(model$y)[1]) else model$y
  if (ncol(y) == 1 && any(y > 0 & y < 1)) {  # Proportions, whose weights are their trials.
    y <- round(model$w * cbind(y, 1 - y))
    model$w[] <- 1
  }
  trials <- if (ncol(y) == 2) rowSums(y) else 1
  proportions <- y[, 1] / pmax(trials, 1)
  fit <- fit_glm(model, columns, proportions, model$w * trials, quasibinomial())
  densities <- dbinom(y[, 1], trials, fit$fitted.values, log = TRUE)
  list(log_likelihood = sum(model$w * densities), n = sum(model$w), glm = fit)
}

fit_poisson <- function(model, columns) {
  fit <- fit_glm(model, columns, model$y[, 1], model$w, quasipoisson())
  densities <- dpois(model$y[, 1], fit$fitted.values, log = TRUE)
  list(log_likelihood = sum(model$w * densities), n = sum(model$w))
}

# An orthonormal basis spans the same model, and lets a general optimiser converge.
orthonormalize <- function(x) {
  decomposition <- qr(x)
  qr.Q(decomposition)[, seq_len(decomposition$rank), drop = FALSE]
}

fit_ordinal <- function(model, columns) {
  model <- select_rows(model, which(model$w > 0))
  y <- factor(model$y)
  w <- model$w
  if (nlevels(y) == 2) return(fit_binomial(modifyList(model, list(y = y)), columns))
  shift <- model$offset
  x <- sqrt(length(y)) * orthonormalize(get_design(model, columns))[, -1, drop = FALSE]
  thresholds <- qlogis(cumsum(tapply(w, y, sum))[-nlevels(y)] / sum(w)) + mean(shift)
  fit <- MASS::polr(if (ncol(x)) y ~ x + offset(shift) else y ~ offset(shift), weights = w,
                    start = c(numeric(ncol(x)), thresholds),
                    control = list(reltol = 1e-15, maxit = 1000))
  list(log_likelihood = as.numeric(logLik(fit)), n = sum(w))
}

# Nakagawa's marginal and conditional R-squared of the REML fit.
compute_mixed_r2 <- function(model, columns) {
  model <- select_rows(model, which(model$w > 0))
  data <- model$data
  data$.y <- as.numeric(scale(get_linear_response(model)))
  data$.x <- sqrt(nrow(data)) * orthonormalize(get_design(model, columns))
  right_side <- Reduce(function(a, bar) call("+", a, call("(", bar)), model$bars, quote(0 + .x))
  control <- lme4::lmerControl("bobyqa", calc.derivs = FALSE, optCtrl = list(rhoend = 1e-10))
  arguments <- list(as.formula(call("~", quote(.y), right_side)), data,
                    weights = model$w / mean(model$w), control = control)
  fit_from <- function(start) suppressMessages(do.call(lme4::lmer, c(arguments, list(start = start))))
  fit <- fit_from(NULL)
  # With random slopes, lmer can stop at a local optimum; keep the best of several starts.
  is_diagonal <- lme4::getME(fit, "lower") == 0
  if (!all(is_diagonal)) {
    starts <- list(ifelse(is_diagonal, 0.2, 0.2), ifelse(is_diagonal, 0.2, -0.2), 3 * is_diagonal)
    fits <- c(fit, lapply(starts, fit_from))
    fit <- fits[[which.min(sapply(fits, lme4::REMLcrit))]]
  }
  fixed <- var(as.numeric(lme4::getME(fit, "X") %*% lme4::fixef(fit)))
  random <- sigma(fit)^2 * sum(lme4::getME(fit, "A")^2) / nrow(data)
  c(fixed, fixed + random) / (fixed + random + sigma(fit)^2)
}

# `cost` is the time of one fit, relative to lm's.
likelihood_statistics <- c("mcfadden", "cox_snell", "nagelkerke")
define_likelihood_family <- function(fitter, package, cost, fit_columns) {
  list(fitter = fitter, package = package, cost = cost, fit_columns = fit_columns,
       statistics = likelihood_statistics, create_scorer = create_likelihood_scorer)
}
families <- list(
  gaussian = list(fitter = "lm", package = "stats", cost = 1, statistics = c("r2", "adjusted_r2"),
                  create_scorer = create_linear_scorer),
  binomial = define_likelihood_family("glm", "stats", 10, fit_binomial),
  poisson = define_likelihood_family("glm", "stats", 10, fit_poisson),
  ordinal = define_likelihood_family("polr", "MASS", 60, fit_ordinal),
  mixed = list(fitter = "lmer", package = "lme4", cost = 150, statistics = "r2",
               create_scorer = function(model) function(columns) compute_mixed_r2(model, columns)[1]))

# The fitter's name, package and cost; NULL if there is none for this family and statistic.
describe_fitter <- function(family, statistic, has_random_terms) {
  entry <- families[[if (has_random_terms) "mixed" else family]]
  if (statistic %in% entry$statistics) entry[c("fitter", "package", "cost")]
}
