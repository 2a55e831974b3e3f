# Describe the arguments of a recorded call as lists for JSON. Columns go to `write_column`.

describe_variable <- function(values, name, column_name = name) {
  if (is.character(values)) values <- factor(values)
  if (is.factor(values)) values <- droplevels(values)
  variable <- list(name = name, column_name = column_name, levels = levels(values))
  if (length(dim(values)) == 2) {
    values <- as.matrix(values)
    variable$column_names <- colnames(values)
    variable$columns <- vapply(seq_len(ncol(values)), function(j) write_column(values[, j]), 0)
  } else {
    variable$columns <- write_column(values)
  }
  if (is.ordered(values)) variable$ordered <- TRUE
  variable
}

# Replace `d$x`, `d[[j]]`, `d[, j]` and `get(j)` by the name of the column that they select.
simplify_selectors <- function(expression, environment, values = NULL) {
  if (!is.call(expression)) return(expression)
  operator <- deparse(expression[[1]])[1]
  if (operator == "$") return(as.name(as.character(expression[[3]])))
  if (operator == "offset") return(simplify_selectors(expression[[2]], environment))
  resolve <- function(item) if (is.name(item)) get0(as.character(item), environment) else item
  is_subscript <- operator == "[[" && length(expression) == 3 ||
    operator == "[" && length(expression) == 4 && identical(expression[[3]], quote(expr = ))
  if (is_subscript || operator == "get") {
    index <- resolve(expression[[length(expression)]])
    table <- if (is_subscript) resolve(expression[[2]])
    if (length(index) != 1 || !is.character(index) && length(dim(table)) != 2) return(expression)
    # The index variable may have changed since the model was fitted.
    column <- if (is.data.frame(table)) table[[index]] else if (is.matrix(table)) table[, index]
    if (!is.null(column) && !all(values %in% column)) return(expression)
    name <- if (is.character(index)) index else colnames(table)[index]
    return(as.name(if (is.null(name)) paste(expression[[2]], index, sep = "_") else name))
  }
  as.call(c(expression[[1]], lapply(as.list(expression)[-1], simplify_selectors, environment)))
}

describe_frame <- function(frame, weights = stats::model.weights(frame)) {
  terms <- attr(frame, "terms")
  expressions <- as.list(attr(terms, "variables"))[-1]
  variables <- lapply(seq_along(frame), function(index) {
    name <- column_name <- names(frame)[index]
    if (index <= length(expressions) && is.call(expressions[[index]])) {
      column_name <- tryCatch(error = function(condition) name, paste(collapse = " ", deparse(
        simplify_selectors(expressions[[index]], environment(terms), frame[[index]]), 500)))
    }
    describe_variable(frame[[index]], name, column_name)
  })
  membership <- attr(terms, "factors")
  labels <- attr(terms, "term.labels")
  list(variables = variables, labels = labels, intercept = attr(terms, "intercept") == 1,
       terms = lapply(seq_along(labels), function(term) unname(which(membership[, term] > 0))),
       offsets = c(attr(terms, "offset"), which(names(frame) == "(offset)")),
       weights = if (!is.null(weights)) write_column(weights))
}

# A data frame or matrix with the response in its first column.
describe_table <- function(table, weights = NULL) {
  names <- colnames(table)
  if (is.null(names)) names <- character(ncol(table))
  names <- ifelse(nzchar(names), names, c("y", paste0("X", seq_along(names[-1]))))
  variables <- lapply(seq_along(names), function(j) {
    describe_variable(if (is.matrix(table)) table[, j] else table[[j]], names[j])
  })
  list(variables = variables, labels = names[-1], terms = as.list(seq_along(names)[-1]),
       intercept = TRUE, is_covariance = is.matrix(table) && nrow(table) == ncol(table),
       weights = if (!is.null(weights)) write_column(weights))
}

describe_design <- function(ids, strata, weights, omitted_rows = NULL) {
  parts <- Filter(Negate(is.null), list(ids = ids, strata = strata, weights = weights))
  lapply(parts, function(values) {
    if (length(omitted_rows)) values <- values[-omitted_rows]
    write_column(if (is.numeric(values)) values else match(values, unique(values)))
  })
}

describe_survey_design <- function(design, frame = NULL) {
  if (is.null(design)) return(NULL)
  is_longer <- !is.null(frame) && length(design$prob) > nrow(frame)
  describe_design(design$cluster[[1]], if (design$has.strata) design$strata[[1]], 1 / design$prob,
                  if (is_longer) attr(frame, "na.action"))
}

# relaimpo takes only the weights from a svyglm fit, and not its design.
describe_fit <- function(fit, design = NULL) {
  if (!inherits(fit, "lm") || inherits(fit, "mlm")) {
    stop(sprintf("The model must be an lm fit with one response; got a %s.", class(fit)[1]))
  }
  family <- fit[["family"]]
  if (!is.null(family) && !(family$family == "gaussian" && family$link == "identity")) {
    stop(sprintf("The model must be linear; got a %s glm.", family$family))
  }
  frame <- stats::model.frame(fit)
  c(describe_frame(frame), list(design = describe_survey_design(design, frame)))
}

# `formula_frame` is the model frame that a formula method built.
describe_relaimpo_model <- function(arguments, formula_frame) {
  object <- arguments[["object"]]
  design <- arguments[["design"]]
  if (inherits(object, "lm")) return(describe_fit(object, design))
  if (is.null(object)) {
    model <- describe_frame(formula_frame)
  } else if (is.null(x <- arguments[["x"]])) {
    model <- describe_table(object, arguments[["weights"]])
  } else {
    if (is.null(colnames(x))) colnames(x) <- paste0("X", seq_len(ncol(x)))
    table <- data.frame(y = c(as.matrix(object)), x, check.names = FALSE)
    model <- describe_table(table, arguments[["weights"]])
  }
  c(model, list(design = describe_survey_design(design, formula_frame)))
}

describe_imputations <- function(arguments) {
  tables <- arguments[["implist"]]
  if (inherits(tables, "imputationList")) tables <- tables$imputations
  lapply(seq_along(tables), function(index) {
    table <- as.data.frame(tables[[index]])
    model <- if (is.null(arguments[["formula"]])) describe_table(table) else
      describe_frame(stats::model.frame(arguments[["formula"]], table, na.action = stats::na.pass))
    design <- if (is.null(arguments[["deslist"]]))
      describe_design(arguments[["ids"]], arguments[["strata"]], arguments[["weights"]]) else
      describe_survey_design(arguments[["deslist"]][[index]])
    c(model, list(design = if (length(design)) design))
  })
}

# The table that `rel_weight` received, then the global one that the published listing reads.
describe_rel_weight_tables <- function(arguments, original) {
  reads_global <- "FirstYearGPA" %in% setdiff(all.names(body(original)), names(formals(original)))
  global_table <- if (reads_global) get0("FirstYearGPA", environment(original))
  columns <- c(arguments[[2]], arguments[[3]])
  has_columns <- function(table) all(columns %in% colnames(table))
  tables <- Filter(has_columns, list(if (length(arguments) > 3) arguments[[4]], global_table))
  if (!length(tables)) stop("`dt` must be a table with the columns in `yvar` and `vars`.")
  lapply(tables, function(table) describe_table(as.data.frame(table)[columns]))
}

# The name of the variable that holds the model's table, if the source code shows one.
find_table_name <- function(arguments, call) {
  fit <- Find(function(value) inherits(value, "lm"), arguments)
  sources <- if (is.null(fit)) as.list(call)[-1] else list(fit$call$data, stats::formula(fit)[[2]])
  for (source in c(sources["data"], sources["dt"], sources)) {
    while (is.call(source) && length(source) > 1 && !identical(source[[1]], quote(`~`))) {
      source <- source[[2]]
    }
    if (is.name(source)) return(as.character(source))
  }
}
