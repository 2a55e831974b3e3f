# The three published algorithms, step by step, without the known faults of their listings.

# The design of an lm fit. Centring changes no R-squared, and prevents lm from aliasing a column
# that has a very large mean with the intercept.
extract_design <- function(fit) {
  frame <- model.frame(fit)
  design_matrix <- model.matrix(fit)
  x <- design_matrix[, -1, drop = FALSE]
  y <- model.response(frame)
  if (is.factor(y)) y <- y != levels(y)[1]
  if (!is.null(model.offset(frame))) y <- y - model.offset(frame)
  w <- model.weights(frame)
  list(x = sweep(x, 2, colMeans(x)), y = as.numeric(y),
       w = if (is.null(w)) rep(1, nrow(x)) else w,
       term = attr(design_matrix, "assign")[-1], labels = attr(terms(fit), "term.labels"))
}

compute_correlation <- function(a, b, w) cov.wt(cbind(a, b), w / sum(w), cor = TRUE)$cor[1, 2]

# The mean gain in R-squared from `xvar` for each model size, largest first.
rel_weight <- function(xvar, yvar, vars, dt) {
  rows <- na.omit(dt[c(yvar, vars)])
  rows[] <- lapply(rows, function(v) if (is.numeric(v)) v - mean(v) else v)
  names(rows) <- c("y", paste0("v", seq_along(vars)))
  compute_r2 <- function(indices) {
    if (length(indices) == 0) return(0)
    summary(lm(y ~ ., rows[c(1, indices + 1)]))$r.squared
  }
  index <- match(xvar, vars)
  others <- seq_along(vars)[-index]
  compute_gain <- function(k) compute_r2(c(others[k], index)) - compute_r2(others[k])
  sapply(length(others):0, function(size) mean(combn(length(others), size, compute_gain)))
}

# Johnson's weights, as percentages of R-squared. Each term's columns are first made orthonormal,
# which has no effect on a term of one column.
relweights <- function(fit, ...) {
  design <- extract_design(fit)
  blocks <- lapply(seq_along(design$labels), function(term) {
    decomposition <- qr(sqrt(design$w) * cbind(1, design$x[, design$term == term]))
    qr.Q(decomposition)[, 2:decomposition$rank, drop = FALSE]
  })
  term <- rep(seq_along(blocks), sapply(blocks, ncol))
  z <- do.call(cbind, blocks)
  y <- sqrt(design$w) * (design$y - weighted.mean(design$y, design$w))
  spectrum <- eigen(crossprod(z), symmetric = TRUE)
  root <- spectrum$vectors %*% (sqrt(spectrum$values) * t(spectrum$vectors))
  beta <- solve(root, crossprod(z, y))
  products <- sapply(seq_along(blocks), function(h) root[, term == h, drop = FALSE] %*% beta[term == h])
  raw <- rowsum(rowSums(matrix(products, length(term))^2), term)
  matrix(100 * raw / sum(raw), dimnames = list(design$labels, "Weights"))
}

# R-squared before and after k-fold cross-validation. crossval receives row indices, so that the
# weights stay aligned with their rows and a fold of one row stays a matrix.
shrinkage <- function(fit, k = 10) {
  design <- extract_design(fit)
  x <- cbind(1, design$x)
  y <- design$y
  w <- design$w
  has_singular_fold <- FALSE
  fit_rows <- function(rows, response) {
    coefficients <- lm.wfit(x[rows, , drop = FALSE], response, w[rows])$coefficients
    has_singular_fold <<- has_singular_fold || anyNA(coefficients)
    ifelse(is.na(coefficients), 0, coefficients)
  }
  predict_rows <- function(coefficients, rows) x[rows, , drop = FALSE] %*% coefficients
  all_rows <- seq_along(y)
  predictions <- bootstrap::crossval(all_rows, y, fit_rows, predict_rows, ngroup = k)$cv.fit
  r2 <- compute_correlation(y, predict_rows(fit_rows(all_rows, y), all_rows), w)^2
  r_cv <- compute_correlation(y, predictions, w)
  list(r2 = r2, r2_cv = r_cv^2, change = r2 - r_cv^2, r_cv = r_cv,
       has_singular_fold = has_singular_fold,
       predictive_r2 = 1 - sum(w * (y - predictions)^2) / sum(w * (y - weighted.mean(y, w))^2))
}
