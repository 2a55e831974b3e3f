# Intercept the functions whose calls are recorded, without changing what they compute.

replace_function <- function(package, name, handler) {
  namespace <- asNamespace(package)
  replacement <- intercept_function(namespace[[name]], handler)
  replace_binding(name, replacement, namespace)
  generic <- sub("\\.(default|formula|lm)$", "", name)
  if (generic != name) registerS3method(generic, sub(".*\\.", "", name), replacement, namespace)
  attached_name <- paste0("package:", package)
  if (attached_name %in% search() && exists(name, attached_name, inherits = FALSE)) {
    replace_binding(name, replacement, as.environment(attached_name))
  }
}

# Evaluate the supplied arguments on entry, before the function can modify them. A formula method
# evaluates its formals through model.frame(), and a user's function may never evaluate some.
read_arguments <- function(frame, original, function_name) {
  names <- setdiff(names(formals(original)), "...")
  is_supplied <- function(name) !do.call(missing, list(as.name(name)), envir = frame)
  if (function_name %in% USER_FUNCTIONS) {
    return(mget(Filter(is_supplied, intersect(names, all.names(body(original)))), frame))
  }
  arguments <- if (names[1] != "formula") mget(Filter(is_supplied, names), frame)
  c(arguments, if ("..." %in% names(formals(original))) eval(quote(base::list(...)), frame))
}

# Add the defaults and the unused arguments of a user's function, once it has returned.
complete_arguments <- function(record) {
  sapply(setdiff(names(formals(record$original)), "..."), simplify = FALSE, function(name) {
    if (name %in% names(record$arguments)) return(record$arguments[[name]])
    evaluate_isolated(get(name, record$frame))
  })
}

# Evaluate `expression`, and append to `record$printed` the output and messages that it emits.
capture_printed_text <- function(expression, record) {
  connection <- rawConnection(raw(), "w")
  sink(connection, split = TRUE)
  sink_count <- sink.number()
  on.exit(if (sink.number() == sink_count) {
    sink()
    text <- rawToChar(utils::head(rawConnectionValue(connection), 1e5))
    decimal_mark <- sprintf("(?<=[0-9])\\Q%s\\E(?=[0-9])", getOption("OutDec"))
    record$printed <- gsub(decimal_mark, ".", text, perl = TRUE, useBytes = TRUE)
    close(connection)
  })
  withCallingHandlers(expression, message = function(condition) {
    cat(conditionMessage(condition), file = connection)
  })
}

build_call_handler <- function(function_name) {
  is_user_function <- function_name %in% USER_FUNCTIONS
  function(frame, run_body) {
    call_in_frame <- function(callee, ...) do.call(callee, list(...), envir = frame)
    original <- call_in_frame(sys.function)
    record <- list2env(list(function_name = function_name, original = original, frame = frame))
    record$call <- call_in_frame(sys.call)
    statements <- get_running_statements(call_in_frame(sys.nframe))
    record$location <- locate_call(record$call, function_name, statements)
    outer_record <- state$relaimpo_record
    # relaimpo calls its own functions, so inside it only calls in the user's source are recorded.
    is_internal <- !is.null(outer_record) && is.null(record$location$column)
    if (is_internal) return(run_unrecorded(frame, run_body))
    record$arguments <- read_arguments(frame, original, function_name)
    record$keys <- evaluate_isolated(get_iteration_keys(statements, call_in_frame(parent.frame)))
    record$callers <- unique(vapply(statements, `[`, 0L, 1))
    if (function_name %in% c("shrinkage", "mianalyze.relimp")) {
      record$random_state <- get_random_state()
    }
    if (function_name == "shrinkage") state$unseeded_record <- record
    state$relaimpo_record <- if (!is_user_function) record
    # return() in the body unwinds this frame, so only the function's own frame sees the value.
    finish_call <- function(value) write_call_event(record, value, !identical(value, record))
    on.exit({
      state$relaimpo_record <- outer_record
      state$unseeded_record <- NULL
      call_in_frame(on.exit, bquote(.(finish_call)(.(returnValue)(.(record)))), add = TRUE)
    })
    restore_visibility(withCallingHandlers(
      if (is_user_function) capture_printed_text(run_body(), record) else run_body(),
      error = function(condition) record$error <- conditionMessage(condition)))
  }
}

# A formula method evaluates `data` several times, so keep the frame that it really analysed.
keep_formula_frame <- function(frame, run_body) {
  record <- state$relaimpo_record
  result <- run_body()$value
  has_response <- isTRUE(attr(attr(result, "terms"), "response") == 1)
  if (!is.null(record) && has_response) record$formula_frame <- result
  result
}

intercept_relaimpo <- function() {
  replace_function("stats", "model.frame.default", keep_formula_frame)
  for (function_name in RELAIMPO_FUNCTIONS) {
    is_generic <- function_name %in% c("calc.relimp", "boot.relimp")
    for (name in paste0(function_name, if (is_generic) c(".default", ".formula", ".lm"))) {
      replace_function("relaimpo", name, build_call_handler(function_name))
    }
  }
}

# A `shrinkage` that calls set.seed() draws its folds from that state, not from the one on entry.
keep_seeded_state <- function(frame, run_body) {
  record <- state$unseeded_record
  state$unseeded_record <- NULL
  on.exit(if (!is.null(record)) record$random_state <- globalenv()$.Random.seed)
  run_unrecorded(frame, run_body)
}

# Without `name`, the calls are not recorded, and only the definitions in the body are intercepted.
intercept_user_function <- function(value, name = NULL) {
  if (typeof(value) != "closure" || isTRUE(get_wrapper(value)$is_recorded)) return(value)
  handler <- if (is.null(name)) run_unrecorded else build_call_handler(name)
  intercept_function(value, handler, intercept_definitions(body(value)), !is.null(name))
}

# The name that `name`, `"name"`, `object$name` or `package::name` ends with.
get_final_name <- function(code) {
  if (is_call_of(code, c("$", "[[", "::", ":::")) && length(code) == 3) code <- code[[3]]
  if (is.name(code) || is.character(code) && length(code) == 1) as.character(code) else ""
}

is_call_of <- function(code, names) {
  is.call(code) && is.name(code[[1]]) && as.character(code[[1]]) %in% names
}

# Rewrite `relweights <- value`, at any depth of `code`, so that it assigns an intercepted copy.
# The body of a function stays as written, because the script may save or print it.
intercept_definitions <- function(code) {
  if (!is.language(code) || is.name(code) || !any(USER_FUNCTIONS %in% all.names(code))) return(code)
  if (is_call_of(code, c("~", "quote", "bquote", "expression", "substitute"))) return(code)
  if (is_call_of(code, "function")) {
    has_definition <- !identical(intercept_definitions(code[[3]]), code[[3]])
    return(if (has_definition) as.call(list(intercept_user_function, code)) else code)
  }
  for (index in seq_along(code)) {
    if (is.call(code[[index]])) code[[index]] <- intercept_definitions(code[[index]])
  }
  is_assignment <- is_call_of(code, c("<-", "=", "<<-")) && length(code) == 3
  if (is_assignment && (name <- get_final_name(code[[2]])) %in% USER_FUNCTIONS) {
    code[[3]] <- as.call(list(intercept_user_function, code[[3]], name))
  }
  code
}

intercept_environment <- function(environment) {
  for (name in USER_FUNCTIONS) {
    value <- if (exists(name, environment, inherits = FALSE)) peek_binding(name, environment)
    if (is.function(value)) replace_binding(name, intercept_user_function(value, name), environment)
  }
}

# Definitions can also come from assign(), attach() or an .Rprofile.
intercept_search_path <- function() {
  for (position in which(!startsWith(search(), "package:"))) {
    intercept_environment(as.environment(position))
  }
}
