# Call the three published functions, in any implementation, and relaimpo; return plain numbers.

capture_outcome <- function(value) {
  tryCatch(list(value = suppressWarnings(value)),
           error = function(condition) list(error = conditionMessage(condition)))
}

list_versions <- function() {
  packages <- c("bootstrap", "boot", "survey", "mitools", "MASS", "lme4", "relaimpo")
  installed <- Filter(function(name) nzchar(system.file(package = name)), packages)
  c(R = as.character(getRversion()), vapply(installed, function(name) format(packageVersion(name)), ""))
}

sample_kind <- "Rejection"

with_seed <- function(seed, value) {
  suppressWarnings(set.seed(seed, "Mersenne-Twister", "Inversion", sample_kind))
  on.exit(RNGkind(sample.kind = "Rejection"))
  value
}

suppress_plots <- function(value) {
  pdf(NULL)
  on.exit(dev.off())
  value
}

# do.call puts the values in the call, so that no column can shadow them.
fit_lm <- function(formula, data, weights = NULL) {
  do.call(lm, list(as.formula(formula, env = globalenv()), data = data, weights = weights))
}

# Evaluate R code in a new environment. The published shrinkage only prints its result, so `cat`
# there records its arguments at full precision.
source_functions <- function(lines) {
  recorder <- new.env(parent = globalenv())
  recorder$cat <- function(...) recorder$cat_calls <- c(recorder$cat_calls, list(list(...)))
  functions <- new.env(parent = recorder)
  suppress_plots(eval(parse(text = lines, encoding = "UTF-8"), functions))
  functions
}

bundled_functions <- list2env(
  list(rel_weight = rel_weight, relweights = relweights, shrinkage = shrinkage), parent = new.env())

list_defined_functions <- function(functions) {
  intersect(c("rel_weight", "relweights", "shrinkage"), ls(functions))
}

# Order `values` by `labels`. R may quote or mangle a name, or append TRUE to a logical's.
order_by_labels <- function(values, names, labels) {
  unquote <- function(text) gsub("[`\\\\]", "", text)
  indices <- match(unquote(labels), unquote(names))
  normalize <- function(text) make.names(gsub("TRUE(:|$)", "\\1", unquote(text)))
  as.numeric(values)[ifelse(is.na(indices), match(normalize(labels), normalize(names)), indices)]
}

# The gains of all predictors, concatenated. The published listing ignores `dt` and reads the
# global FirstYearGPA, so that is set to the data too.
run_rel_weight <- function(functions, data) {
  functions$FirstYearGPA <- data
  vars <- names(data)[-1]
  unlist(lapply(vars, function(xvar) as.numeric(functions$rel_weight(xvar, names(data)[1], vars, data))))
}

run_relweights <- function(functions, fit, labels = attr(terms(fit), "term.labels")) {
  weights <- as.matrix(suppress_plots(functions$relweights(fit)))
  if (is.null(rownames(weights))) return(weights[seq_along(labels)])
  order_by_labels(weights[, 1], rownames(weights), labels)
}

run_shrinkage <- function(functions, fit, k, seed) {
  recorder <- parent.env(functions)
  recorder$cat_calls <- NULL
  result <- with_seed(seed, functions$shrinkage(fit, k = k))
  if (length(recorder$cat_calls) == 0 && !is.null(names(result))) {
    result <- unlist(result)
    return(as.numeric(result[match(c("r2", "r2cv", "change"), gsub("[._]", "", tolower(names(result))))]))
  }
  vapply(c("original", "cross", "change"), function(keyword) {
    calls <- Filter(function(call) any(grepl(keyword, unlist(call), ignore.case = TRUE)), recorder$cat_calls)
    as.numeric(tail(c(NA, unlist(Filter(is.numeric, unlist(calls, recursive = FALSE)))), 1))
  }, 0, USE.NAMES = FALSE)
}

# The model that the listings analyse: every column of the fit's model frame as a plain predictor.
fit_model_frame <- function(fit) {
  frame <- do.call(data.frame, c(lapply(fit$model, unclass), check.names = FALSE))
  names(frame)[names(frame) == "(weights)"] <- "the weights"
  lm(as.formula(call("~", as.name(names(frame)[1]), quote(.))), frame)
}

# The listing cross-validates that model, but takes its first value from the original fit.
emulate_listed_shrinkage <- function(fit, k, seed) {
  r2 <- cor(fit$model[[1]], fitted(fit))^2
  r2_cv <- with_seed(seed, shrinkage(fit_model_frame(fit), k))$r2_cv
  c(r2, r2_cv, r2 - r2_cv)
}

# The complete rows, with names of which none matches another as a regular expression.
rename_complete_rows <- function(data) setNames(na.omit(data), sprintf("v%05d", seq_along(data)))

# `ids` and `strata` may be NULL. Clusters are numbered within their strata.
build_survey_design <- function(data, ids, strata, weights = NULL) {
  rows <- seq_len(nrow(data))
  survey::svydesign(data.frame(ids = if (is.null(ids)) rows else ids), strata = strata, nest = TRUE,
                    weights = if (is.null(weights)) rep(1, nrow(data)) else weights, data = data)
}

# `always` and `groups` hold term numbers.
build_relaimpo_arguments <- function(fit, type, always, groups, ...) {
  suppressMessages(library(relaimpo))
  labels <- attr(terms(fit), "term.labels")
  arguments <- list(fit, type = type, ...)
  if (length(always)) arguments$always <- labels[always]
  if (length(groups)) {
    arguments$groups <- unname(lapply(groups, function(members) labels[members]))
    arguments$groupnames <- names(groups)
  }
  arguments
}

# The shares of each metric, in the order of `labels`.
run_calc_relimp <- function(fit, labels, type, always = NULL, groups = NULL, ...) {
  result <- do.call(calc.relimp, build_relaimpo_arguments(fit, type, always, groups, ...), envir = globalenv())
  sapply(type, simplify = FALSE, function(metric) {
    order_by_labels(slot(result, metric), names(slot(result, metric)), labels)
  })
}

# The bounds of each metric, term, level and side, with the last varying fastest. With `survey`,
# a list of `data`, `ids`, `strata` and `weights`, relaimpo resamples the design of the fit's rows.
run_booteval_relimp <- function(fit, labels, type, always = NULL, groups = NULL, ...,
                                seed, bty, level, survey = NULL) {
  arguments <- build_relaimpo_arguments(fit, type, always, groups, ...)
  if (!is.null(survey)) {
    rows <- setdiff(seq_len(nrow(survey$data)), fit$na.action)
    data <- survey$data[rows, ]
    design <- build_survey_design(data, survey$ids[rows], survey$strata[rows], survey$weights[rows])
    arguments <- c(list(formula(fit), data = data, design = design), arguments[-1])
  }
  result <- booteval.relimp(with_seed(seed, do.call(boot.relimp, arguments)), bty = bty, level = level)
  indices <- order_by_labels(seq_along(result@namen[-1]), result@namen[-1], labels)
  unlist(lapply(type, function(metric) {
    get_bounds <- function(side) as.numeric(slot(result, paste0(metric, side))[, indices])
    as.numeric(rbind(get_bounds(".lower"), get_bounds(".upper")))
  }))
}
