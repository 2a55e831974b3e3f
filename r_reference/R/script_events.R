# Write the events of a script's run to `state$directory`.
#
# Each process, including a forked one, appends to its own pair of files: PID.jsonl has one event
# on each line, and PID.bin has each distinct column once, as its length and then its values.

USER_FUNCTIONS <- c("rel_weight", "relweights", "shrinkage")
RELAIMPO_FUNCTIONS <- c("calc.relimp", "boot.relimp", "booteval.relimp", "mianalyze.relimp")
RECORDED_FUNCTIONS <- c(USER_FUNCTIONS, RELAIMPO_FUNCTIONS)
OPTION_NAMES <- c("type", "rela", "always", "groups", "b", "fixed", "bty", "level", "no.CI")
MAX_CACHED_VALUES <- 2e7

state <- new.env()

append_to_file <- function(extension, write) {
  path <- file.path(state$directory, sprintf("%d.%s", Sys.getpid(), extension))
  connection <- file(path, "ab")
  on.exit(close(connection))
  write(connection)
}

write_event <- function(...) {
  line <- format_json(list(...))
  append_to_file("jsonl", function(connection) writeLines(line, connection, useBytes = TRUE))
}

exit_process <- function(...) {
  write_event(...)
  .Internal(quit("no", 0, FALSE))
}

# Return the position of `values` in PID.bin, and append them unless they are cached.
write_column <- function(values) {
  values <- as.double(values)
  if (!identical(state$process_id, Sys.getpid())) {
    list2env(list(process_id = Sys.getpid(), value_count = 0, cache_start = -Inf), state)
  }
  if (state$value_count - state$cache_start > MAX_CACHED_VALUES) {
    list2env(list(positions = utils::hashtab(), cache_start = state$value_count), state)
  }
  if (is.null(state$positions[[values]])) {
    state$positions[[values]] <- state$value_count
    state$value_count <- state$value_count + length(values) + 1
    if (state$value_count > state$max_values) {
      exit_process(event = "limit", values = state$value_count)
    }
    append_to_file("bin", function(connection) writeBin(c(length(values), values), connection))
  }
  state$positions[[values]]
}

get_random_state <- function() {
  if (is.null(globalenv()$.Random.seed)) set.seed(NULL) # As R does before its first draw.
  globalenv()$.Random.seed
}

# Evaluate `expression` without a visible effect: no random draw, warning or error.
evaluate_isolated <- function(expression, on_error = function(condition) NULL) {
  random_state <- globalenv()$.Random.seed
  on.exit(if (!is.null(random_state)) assign(".Random.seed", random_state, globalenv()))
  tryCatch(suppressWarnings(expression), error = on_error)
}

describe_arguments <- function(function_name, arguments, record) {
  if (function_name == "rel_weight") {
    models <- describe_rel_weight_tables(arguments, record$original)
    return(list(models = models, options = list(xvar = arguments[[1]])))
  }
  if (function_name %in% USER_FUNCTIONS) {
    fold_count <- unname(Find(is.numeric, c(arguments["k"], arguments[-1])))
    return(list(models = list(describe_fit(arguments[[1]])), options = list(k = fold_count)))
  }
  options <- lapply(arguments[intersect(OPTION_NAMES, names(arguments))], unlist, use.names = FALSE)
  designs <- c(list(arguments[["design"]]), arguments[["deslist"]])
  corrections <- c(arguments["fpc"], lapply(designs, function(design) design$fpc$popsize))
  options$has_fpc <- any(lengths(corrections) > 0)
  if (!is.null(groups <- arguments[["groups"]])) {
    if (!is.list(groups)) groups <- list(groups)
    options$groups <- lapply(unname(groups), unlist, use.names = FALSE)
  }
  c(list(options = options), switch(function_name,
    booteval.relimp = list(run = compute_run_fingerprint(arguments[["bootrun"]])),
    mianalyze.relimp = list(models = describe_imputations(arguments)),
    list(models = list(describe_relaimpo_model(arguments, record$formula_frame)))))
}

describe_call <- function(record, value) {
  name <- record$function_name
  is_user_function <- name %in% USER_FUNCTIONS
  arguments <- if (is_user_function) complete_arguments(record) else record$arguments
  random_state <- switch(name,
    boot.relimp = value@boot$seed, # The state just before the boot package resamples.
    mianalyze.relimp = ,
    shrinkage = record$random_state)
  c(describe_arguments(name, arguments, record), list(
    result = switch(name,
      relweights = list_result_parts(value),
      rel_weight = ,
      shrinkage = describe_user_result(value),
      describe_relaimpo_result(value)),
    printed = record$printed,
    table_name = evaluate_isolated(find_table_name(arguments, record$call)),
    random_state = if (!is.null(random_state)) write_column(random_state)))
}

write_call_event <- function(record, value, has_returned) {
  state$call_count <- state$call_count + 1
  state$recorded_names <- union(state$recorded_names, record$function_name)
  if (state$call_count > state$max_calls) exit_process(event = "limit", calls = state$call_count)
  details <- if (has_returned) {
    evaluate_isolated(describe_call(record, value),
                      function(condition) list(unsupported = conditionMessage(condition)))
  } else {
    list(r_error = c(record$error, "a condition ended the call")[1])
  }
  header <- list(event = "call", name = record$function_name, time = as.numeric(Sys.time()))
  do.call(write_event, c(header, list(keys = record$keys, callers = record$callers),
                         record$location, details))
}
