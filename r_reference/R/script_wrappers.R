# Wrap a closure so that the script cannot see the wrapper, and does not save it.
#
# A wrapper differs from its closure only in its bytecode, so body(), deparse() and identical()
# see the original. That bytecode refers to no recorder state, and works in any R session.

WRAPPER_CODE <- quote(
  if (base::is.null(base::.AutoloadEnv$.run_wrapper)) {
    base::do.call("{", base::list(base::body(base::sys.function())))
  } else base::.AutoloadEnv$.run_wrapper(base::environment(), base::sys.function()))

wrappers <- utils::hashtab("address")

get_wrapper <- function(closure) utils::gethash(wrappers, .Internal(bodyCode(closure)))

# Return a copy of `original` that calls `handler(frame, run_body)`. `code` runs in the function's
# own frame, so match.call() and parent.frame() return what they did before.
intercept_function <- function(original, handler, code = .Internal(bodyCode(original)),
                               is_recorded = FALSE) {
  context <- compiler:::make.toplevelContext(compiler:::makeCenv(baseenv()))
  bytecode <- compiler:::genCode(body(original), context, function(buffer, context) {
    compiler:::cmp(WRAPPER_CODE, buffer, context)
  })
  utils::sethash(wrappers, bytecode, list(handler = handler, code = code, is_recorded = is_recorded))
  replacement <- .Internal(bcClose(formals(original), bytecode, environment(original)))
  attributes(replacement) <- attributes(original)
  replacement
}

run_unrecorded <- function(frame, run_body) restore_visibility(run_body())

restore_visibility <- function(result) if (result$visible) result$value else invisible(result$value)

.AutoloadEnv$.run_wrapper <- function(frame, closure) {
  wrapper <- get_wrapper(closure) %||% list(handler = run_unrecorded, code = body(closure))
  wrapper$handler(frame, function() do.call(withVisible, list(wrapper$code), envir = frame))
}

replace_binding <- function(name, value, environment) {
  force(value)
  if (bindingIsLocked(name, environment)) {
    unlockBinding(name, environment)
    on.exit(lockBinding(name, environment))
  }
  assign(name, value, environment)
}

# Return the value of `name`, or its expression if it is a promise, without running any code.
peek_binding <- function(name, environment) {
  if (bindingIsActive(name, environment)) return(NULL)
  if (identical(environment, globalenv())) return(environment[[name]])
  value <- list(do.call(substitute, list(as.name(name), environment)))
  if (!is.name(value[[1]])) value[[1]]
}

# Return `closure` as Rscript would hold it, with no wrapper or source reference, or else NULL.
restore_closure <- function(closure) {
  has_source <- identical(class(attr(attr(closure, "srcref"), "srcfile"))[1], "srcfilecopy")
  if (isS4(closure) || !has_source && is.null(get_wrapper(closure))) return(NULL)
  restored <- as.function(c(formals(closure), list(body(closure))), environment(closure))
  restored <- utils::removeSource(restored)
  attributes(restored) <- attributes(closure)[names(attributes(closure)) != "srcref"]
  restored
}

# Return `value` with its closures restored, or NULL if it has none. Environments are modified in
# place, and `changes$bindings` receives their previous values.
restore_value <- function(value, changes) {
  if (typeof(value) == "environment") return(restore_environment(value, changes))
  restored <- NULL
  if (typeof(value) == "closure") {
    restore_environment(environment(value), changes)
    restored <- restore_closure(value)
  } else if (typeof(value) == "list") {
    items <- unclass(value)
    for (index in seq_along(items)) {
      if (is.name(items[[index]]) || is.null(item <- restore_value(items[[index]], changes))) next
      restored <- restored %||% items
      restored[[index]] <- item
    }
    if (!is.null(restored)) oldClass(restored) <- oldClass(value)
  }
  for (name in setdiff(names(attributes(value)), c("srcref", "names", "row.names"))) {
    if (is.null(item <- restore_value(attr(value, name), changes))) next
    restored <- `attr<-`(restored %||% value, name, item)
  }
  restored
}

restore_environment <- function(environment, changes) {
  # R writes only the name of these environments.
  is_shared <- identical(environment, emptyenv()) || identical(environment, topenv(environment))
  if (is_shared || utils::gethash(changes$visited, environment, FALSE)) return(NULL)
  utils::sethash(changes$visited, environment, TRUE)
  for (name in ls(envir = environment, all.names = TRUE)) {
    value <- peek_binding(name, environment)
    if (is.null(restored <- restore_value(value, changes))) next
    changes$bindings <- c(changes$bindings, list(list(name, value, environment)))
    replace_binding(name, restored, environment)
  }
  restore_environment(parent.env(environment), changes)
}

# Build a handler that calls `restore_arguments(frame, restore)` before the function writes.
build_write_handler <- function(restore_arguments) {
  function(frame, run_body) {
    changes <- list2env(list(visited = utils::hashtab("address")))
    on.exit(for (binding in changes$bindings) do.call(replace_binding, binding, quote = TRUE))
    restore_arguments(frame, function(value) {
      force(value)
      tryCatch(restore_value(value, changes), stackOverflowError = function(condition) NULL)
    })
    run_unrecorded(frame, run_body)
  }
}

restore_object <- function(frame, restore) {
  if (!is.null(restored <- restore(frame$object))) frame$object <- restored
}

# `save` and `dump` look names up in `envir`, so a child environment masks the wrappers.
restore_variables <- function(frame, restore) {
  symbols <- if (exists("...", frame, inherits = FALSE)) substitute(list(...), frame)
  overrides <- new.env(parent = frame$envir)
  for (name in Filter(nzchar, c(as.character(frame$list), as.character(symbols)[-1]))) {
    if (!is.null(restored <- restore(get0(name, frame$envir)))) overrides[[name]] <- restored
  }
  frame$envir <- overrides
}
