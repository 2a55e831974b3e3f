# The metrics, dominance and intervals from their definitions, with one fit for each submodel.

# A unit is a vector of term numbers that gets one share. Terms in no unit are in every submodel.
# `parents` has, for each unit, the units that must enter before it.
set_units <- function(model, units = as.list(seq_len(max(model$term))), parents = NULL) {
  contains <- function(a, b) all(model$factors[, a] >= model$factors[, b])
  find_parents <- function(u) {
    is_contained <- sapply(units, function(other) any(outer(units[[u]], other, Vectorize(contains))))
    setdiff(which(is_contained), u)
  }
  model$units <- units
  model$parents <- if (is.null(parents)) lapply(seq_along(units), find_parents) else parents
  model
}

select_columns <- function(model, is_included) !model$term %in% unlist(model$units[!is_included])

# A function from the included units to the fit statistic.
create_unit_scorer <- function(model) {
  score_columns <- model$family$create_scorer(model)
  function(is_included) score_columns(select_columns(model, is_included))
}

describe_fit <- function(model, includes_slopes) {
  all_columns <- rep(TRUE, ncol(model$x))
  values <- c(count_observations(model), model$family$create_scorer(model)(all_columns))
  if (length(model$bars)) values <- c(values, compute_mixed_r2(model, all_columns)[2])
  if (!includes_slopes) return(values)
  z <- build_covariance_factor(model)
  z <- sweep(z, 2, pmax(sqrt(colSums(z^2)), .Machine$double.xmin), "/")
  c(values, unname(lm.fit(z[, -ncol(z), drop = FALSE], z[, ncol(z)])$coefficients))
}

# Every subset of the units as a row of `is_included`, with the number of admissible orders that
# reach it and that continue from it. Adding unit u to a subset adds `bit[u]` to its row index.
enumerate_subsets <- function(model) {
  bit <- 2^(seq_along(model$units) - 1)
  masks <- 0:sum(bit)
  is_included <- outer(masks, bit, bitwAnd) > 0
  parent_masks <- vapply(model$parents, function(parents) sum(bit[parents]), 0)
  can_enter <- !is_included & outer(masks, parent_masks, function(a, b) bitwAnd(a, b) == b)
  prefix_counts <- c(1, numeric(sum(bit)))
  suffix_counts <- rev(prefix_counts)
  for (row in masks + 1) {
    successors <- row + bit[can_enter[row, ]]
    prefix_counts[successors] <- prefix_counts[successors] + prefix_counts[row]
  }
  for (row in rev(masks + 1)[-1]) suffix_counts[row] <- sum(suffix_counts[row + bit[can_enter[row, ]]])
  list(bit = bit, is_included = is_included, can_enter = can_enter & prefix_counts > 0,
       sizes = rowSums(is_included), prefix_counts = prefix_counts, suffix_counts = suffix_counts)
}

# Add `scores`, and two (subset, unit) matrices: the unit's gain on entering after that subset,
# and the number of admissible orders in which it does.
score_subsets <- function(model, subsets = enumerate_subsets(model)) {
  score <- create_unit_scorer(model)
  rows <- seq_along(subsets$sizes)
  scores <- vapply(rows, function(row) {
    if (subsets$prefix_counts[row] > 0) score(subsets$is_included[row, ]) else NA_real_
  }, 0)
  successors <- ifelse(subsets$can_enter, outer(rows, subsets$bit, "+"), NA_real_)
  c(subsets, list(
    scores = scores, gains = matrix(scores[c(successors)] - scores, length(rows)),
    order_counts = matrix(subsets$prefix_counts * subsets$suffix_counts[c(successors)], length(rows))))
}

compute_lmg <- function(table) {
  colSums(table$gains * table$order_counts, na.rm = TRUE) / table$suffix_counts[1]
}

# The mean gain over all orders, each weighted by the product of 1 / (what its prefixes leave out).
compute_pmvd <- function(table) {
  rows <- seq_along(table$scores)
  factors <- c(1, 1 / pmax(tail(table$scores, 1) - table$scores[-c(1, length(rows))], 1e-30), 1)
  factors <- factors / ave(factors, table$sizes, FUN = max)
  prefix_weights <- suffix_weights <- factors
  for (row in rows[-1]) {
    prefix_weights[row] <- factors[row] * sum(prefix_weights[row - table$bit[table$is_included[row, ]]])
  }
  for (row in rev(rows)[-1]) {
    suffix_weights[row] <- factors[row] * sum(suffix_weights[row + table$bit[table$can_enter[row, ]]])
  }
  weights <- prefix_weights * suffix_weights[c(outer(rows, table$bit, "+"))]
  colSums(table$gains * weights, na.rm = TRUE) / suffix_weights[1]
}

# `conditional` is (size, unit), and `complete` is (dominated unit, dominating unit).
compute_dominance <- function(table) {
  sum_by_size <- function(values) head(rowsum(values, table$sizes, na.rm = TRUE), -1)
  dominates <- function(b, a) {
    differences <- na.omit(table$gains[, a] - table$gains[, b])
    any(differences > 1e-12) && !any(differences < -1e-12)
  }
  units <- seq_along(table$bit)
  conditional <- sum_by_size(table$gains * table$order_counts) / sum_by_size(table$order_counts)
  list(conditional = as.numeric(conditional),
       complete = as.numeric(outer(units, units, Vectorize(dominates))))
}

# Each column's mean coefficient over the admissible submodels of each size, as (size, column).
compute_average_coefficients <- function(model) {
  subsets <- enumerate_subsets(model)
  z <- build_covariance_factor(model)
  rows <- which(subsets$prefix_counts > 0)[-1]
  coefficients <- do.call(rbind, lapply(rows, function(row) {
    columns <- which(select_columns(model, subsets$is_included[row, ]))
    replace(rep(NA, ncol(model$x)), columns, lm.fit(z[, columns, drop = FALSE], z[, ncol(z)])$coefficients)
  }))
  means <- rowsum(coefficients, subsets$sizes[rows], na.rm = TRUE) /
    rowsum(0 + !is.na(coefficients), subsets$sizes[rows])
  as.numeric(means[, unlist(lapply(unlist(model$units), function(term) which(model$term == term)))])
}

# betasq, pratt, genizi and car, after adjusting for the terms in no unit and making each unit's
# columns orthonormal. A logistic model divides its fitted log-odds, as Tonidandel and LeBreton do.
compute_coefficient_metrics <- function(model) {
  fit <- if (!is.null(model$family$fit_columns)) model$family$fit_columns(model, TRUE)$glm
  if (!is.null(fit)) model$w <- fit$prior.weights
  z <- build_covariance_factor(model, if (is.null(fit)) get_linear_response(model) else
    fit$linear.predictors - model$offset)
  r2_scale <- if (is.null(fit)) 1 else compute_correlation(
    rep(1:0, each = length(fit$y)), rep(fit$fitted.values, 2), fit$prior.weights * c(fit$y, 1 - fit$y))^2
  z[, ncol(z)] <- z[, ncol(z)] / sqrt(sum(z[, ncol(z)]^2))
  always_columns <- which(select_columns(model, logical(length(model$units))))
  if (length(always_columns)) z <- qr.resid(qr(z[, always_columns]), z)
  blocks <- lapply(model$units, function(unit) orthonormalize(z[, which(model$term %in% unit)]))
  unit <- rep(seq_along(blocks), sapply(blocks, ncol))
  decomposition <- svd(do.call(cbind, blocks))
  root <- decomposition$v %*% (decomposition$d * t(decomposition$v))
  scores <- decomposition$v %*% crossprod(decomposition$u, z[, ncol(z)])
  beta <- solve(root, scores)
  products <- sapply(seq_along(blocks), function(h) root[, unit == h, drop = FALSE] %*% scores[unit == h])
  by_column <- list(betasq = beta^2, pratt = beta * (root %*% scores), car = scores^2,
                    genizi = r2_scale * rowSums(matrix(products, length(unit))^2))
  lapply(by_column, function(values) as.numeric(rowsum(values, unit)))
}

# The shares of each metric in `type`. `table` is evaluated only if a metric needs it.
compute_metrics <- function(model, type, rela = FALSE, table = score_subsets(model)) {
  delayedAssign("score", create_unit_scorer(model))
  delayedAssign("coefficient_metrics", compute_coefficient_metrics(model))
  units <- seq_along(model$units)
  sapply(type, simplify = FALSE, function(metric) {
    shares <- switch(metric,
      lmg = compute_lmg(table),
      pmvd = compute_pmvd(table),
      first = sapply(units, function(u) score(units == u)) - score(units == 0),
      last = score(units > 0) - sapply(units, function(u) score(units != u)),
      coefficient_metrics[[metric]])
    if (rela) shares / sum(shares) else shares
  })
}

# `part` is "share", "rank" or "diff". Shares that are equal within rounding are tied.
transform_shares <- function(shares, part) {
  switch(part,
    share = shares,
    rank = rank(-round(shares, 12)),
    diff = if (length(shares) > 1) combn(shares, 2, function(pair) pair[1] - pair[2]))
}

# A resample of whole clusters, in which each copy of a group is a new group.
select_clusters <- function(model, cluster_rows) {
  model <- select_rows(model, unlist(cluster_rows))
  copy <- rep(seq_along(cluster_rows), lengths(cluster_rows))
  for (name in unique(unlist(lapply(model$bars, function(bar) all.vars(bar[[3]]))))) {
    model$data[[name]] <- factor(paste(copy, model$data[[name]]))
  }
  model
}

# A "boot" object for `statistic(model)`. The model's data is the rows `design_rows` of the survey
# design `design`. `cluster_first_rows` orders the outermost groups of a mixed model.
run_bootstrap <- function(model, statistic, b, fixed = FALSE, design = NULL, design_rows = NULL,
                          cluster_first_rows = NULL) {
  if (!is.null(design)) {
    replicates <- survey::as.svrepdesign(design, "subbootstrap", replicates = b)
    multipliers <- as.matrix(weights(replicates, "replication"))[design_rows[model$rows], ]
    values <- lapply(seq_len(b), function(k) statistic(replace(model, "w", list(model$w * multipliers[, k]))))
    return(list(t0 = statistic(model), t = do.call(rbind, values), R = b))
  }
  rows <- seq_along(model$w)
  if (length(model$bars)) {
    groupings <- lapply(model$bars, function(bar) interaction(model$data[all.vars(bar[[3]])], drop = TRUE))
    groups <- groupings[[which.min(sapply(groupings, nlevels))]]
    cluster_rows <- split(rows, match(groups, groups[cluster_first_rows]))
    return(boot::boot(seq_along(cluster_rows), function(., i) statistic(select_clusters(model, cluster_rows[i])), b))
  }
  if (!fixed) return(boot::boot(rows, function(., i) statistic(select_rows(model, i)), b))
  residuals <- lm.wfit(get_design(model, TRUE), get_linear_response(model), model$w)$residuals
  boot::boot(rows, function(., i) statistic(replace(model, "y", list(model$y - residuals + residuals[i]))), b)
}

# The bounds of each metric, part, statistic, level and side, with the last varying fastest.
# `plan` has the further arguments of run_bootstrap.
compute_intervals <- function(model, type, rela, parts, bty, level, plan) {
  delayedAssign("subsets", enumerate_subsets(model))
  transform <- function(shares) lapply(parts, transform_shares, shares = shares)
  statistic <- function(resample) {
    shares <- compute_metrics(resample, type, rela, score_subsets(resample, subsets))
    unlist(lapply(shares, transform), use.names = FALSE)
  }
  run <- do.call(run_bootstrap, c(list(model, statistic), plan), quote = TRUE)
  kinds <- rep(rep(ifelse(parts == "rank", "perc", bty), lengths(transform(seq_along(model$units)))), length(type))
  unlist(lapply(seq_along(kinds), function(index) {
    if (diff(range(run$t[, index])) < 1e-13) return(rep(run$t[1, index], 2 * length(level)))
    # boot.ci refuses replicates that vary by less than about 1e-8; the bounds scale linearly.
    scale <- 1 / sd(run$t[, index])
    bounds <- boot::boot.ci(run, level, kinds[index], t0 = scale * run$t0[index], t = scale * run$t[, index])[[4]]
    as.numeric(t(bounds[, ncol(bounds) - 1:0, drop = FALSE])) / scale
  }))
}
