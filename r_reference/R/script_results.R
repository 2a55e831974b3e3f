# Describe the result of a recorded call as a list for JSON.

METRICS <- c("lmg", "pmvd", "last", "first", "betasq", "pratt", "genizi", "car")

get_term_labels <- function(result) {
  groups <- attr(result, "groupdocu")
  if (length(groups)) unlist(groups[[1]]) else setdiff(result@namen[-1], result@alwaysnam)
}

# Links a `booteval.relimp` call to the `boot.relimp` call that produced its argument.
compute_run_fingerprint <- function(run) {
  replicates <- run@boot$t
  sprintf("%a %a", sum(run@boot$t0), sum(replicates * seq_along(replicates), na.rm = TRUE))
}

# The statistics are var.y, R2 and R2.decomp, then a block for each metric: shares, then ranks
# and differences if they were requested.
describe_boot_run <- function(run) {
  labels <- get_term_labels(run)
  block_width <- (length(run@boot$t0) - 3) / length(run@type)
  values <- list(R2 = run@boot$t0[[2]], R2.decomp = run@boot$t0[[3]])
  replicate_positions <- list()
  for (index in seq_along(run@type)) {
    columns <- 3 + (index - 1) * block_width + seq_along(labels)
    replicates <- run@boot$t[, columns, drop = FALSE]
    summaries <- list(run@boot$t0[columns], colMeans(replicates), apply(replicates, 2, stats::sd))
    names <- paste0(run@type[index], c("", ".replicate.mean", ".replicate.sd"))
    values[names] <- lapply(summaries, unname)
    if (run@rank) replicate_positions[[run@type[index]]] <- write_column(t(replicates))
  }
  list(labels = labels, values = values, replicates = replicate_positions,
       fingerprint = compute_run_fingerprint(run))
}

describe_relaimpo_result <- function(result) {
  if (inherits(result, "relimplmboot")) return(describe_boot_run(result))
  slots <- attributes(result)
  metrics <- intersect(METRICS, result@type)
  suffixes <- c("", ".rank", outer(c("", ".rank", ".diff"), c(".lower", ".upper"), paste0))
  names <- c("var.y", "R2", "R2.decomp", "ave.coeffs", outer(metrics, suffixes, paste0))
  values <- Filter(length, Filter(is.numeric, slots[intersect(names, names(slots))]))
  labels <- if (class(result) == "relimplm") names(slots[[metrics[1]]])
  list(labels = if (is.null(labels)) get_term_labels(result) else labels,
       values = lapply(values, function(value) as.numeric(t(value))))
}

# The first vector of numbers in `value`, and the `count` of the numbers in all its vectors.
describe_user_result <- function(value) {
  parts <- Filter(function(part) length(part$numbers), list_result_parts(value))
  if (!length(parts)) return(NULL)
  lengths <- vapply(parts, function(part) length(part$numbers), 0)
  is_scalar <- lengths == 1
  if (sum(is_scalar) > 1) {
    parts[[1]] <- list(numbers = vapply(parts[is_scalar], `[[`, 0, "numbers"),
                       names = vapply(parts[is_scalar], `[[`, "", "label"))
  }
  list(numbers = parts[[1]]$numbers, names = parts[[1]]$names, count = sum(lengths))
}

# Each numeric vector or column in `value`, with the `label` of its list item or column.
list_result_parts <- function(value, label = "") {
  if (inherits(value, c("lm", "ggplot"))) return(list(list(label = class(value)[1])))
  names <- names(value)
  if (length(dim(value)) == 2) {
    if (is.matrix(value) && nrow(value) == 1) value <- t(value)
    labels <- colnames(value) %||% character(ncol(value))
    table <- as.data.frame(value)
    is_numeric <- vapply(table, is.numeric, NA)
    if (nrow(table) == 1 && sum(is_numeric) > 1) {
      return(list_result_parts(unlist(table[is_numeric]), label))
    }
    names <- if (all(is_numeric)) rownames(table) else as.character(table[!is_numeric][[1]])
    return(lapply(unname(which(is_numeric)), function(index) {
      list(label = trimws(paste(label, labels[index])), numbers = as.numeric(table[[index]]),
           names = names)
    }))
  }
  if (is.list(value)) {
    items <- unclass(value)
    if (!all(lengths(items) == 1 & vapply(items, is.numeric, NA))) {
      return(do.call(c, unname(Map(list_result_parts, items, names %||% label))))
    }
    value <- unlist(items)
  }
  if (is.numeric(value)) list(list(label = label, numbers = as.numeric(value), names = names))
}
