# Run a user's script as Rscript would, with the hooks installed.

CLUSTER_REASON <- "It may have run on a socket cluster, where calls are not recorded. Use mclapply."
UNRECORDED_REASON <- "The call ran, but was not recorded. Assign the function to its name with `<-`."
# The calls that always evaluate their arguments.
EAGER_FUNCTIONS <- c("<-", "<<-", "=", "{", "(", "$", "@", "[", "[[", "c", "cbind", "data.frame",
                     "invisible", "list", "local", "plot", "print", "rbind", "round", "summary",
                     "suppressMessages", "suppressWarnings", "write.csv", RELAIMPO_FUNCTIONS)

# The recorded functions that `code` calls whenever it runs to its end.
list_certain_calls <- function(code) {
  if (!is.call(code) || !any(RECORDED_FUNCTIONS %in% all.names(code))) return(NULL)
  is_eager <- is_call_of(code, EAGER_FUNCTIONS)
  c(intersect(get_final_name(code[[1]]), RECORDED_FUNCTIONS),
    if (is_eager) unlist(lapply(as.list(code)[-1], list_certain_calls)))
}

report_unrecorded_calls <- function(code) {
  for (name in setdiff(list_certain_calls(code), state$recorded_names)) {
    write_event(event = "site", file = attr(state$statement, "srcfile")$filename,
                line = state$statement[1], name = name, reason = UNRECORDED_REASON)
  }
}

# The workers of a socket cluster have no hooks, so list the calls that they might make.
report_cluster <- function(frame, run_body) {
  for (statement in get_running_statements()) {
    source_file <- attr(statement, "srcfile")
    for (site in get_source_index(source_file)$call_sites) {
      write_event(event = "site", file = source_file$filename, line = site$line, name = site$name,
                  reason = CLUSTER_REASON)
    }
  }
  run_body()$value
}

intercept_base_functions <- function(command_line) {
  force(command_line)
  evaluate <- baseenv()$eval # source() and local() use it too.
  body(evaluate) <- bquote(.Internal(eval(
    if (is.language(expr)) .(intercept_definitions)(expr) else expr, envir, enclos)))
  replace_binding("eval", evaluate, baseenv())
  replace_function("base", "load", function(frame, run_body) {
    on.exit(if (is.environment(frame$envir)) intercept_environment(frame$envir))
    run_unrecorded(frame, run_body)
  })
  replace_function("base", "attach", function(frame, run_body) {
    on.exit(intercept_search_path())
    run_unrecorded(frame, run_body)
  })
  replace_function("base", "set.seed", keep_seeded_state)
  for (name in c("save", "dump")) {
    replace_function("base", name, build_write_handler(restore_variables))
  }
  for (name in c("saveRDS", "serialize")) {
    replace_function("base", name, build_write_handler(restore_object))
  }
  for (name in c("socketAccept", "socketConnection")) replace_function("base", name, report_cluster)
  exit_script <- function(save = "default", status = 0, runLast = TRUE) {
    if (status == 0) exit_process(event = "end")
    stop_script(simpleError(sprintf("quit(status = %d)", as.integer(status))))
  }
  for (name in c("q", "quit")) replace_binding(name, exit_script, baseenv())
  replace_binding("commandArgs", environment = baseenv(), function(trailingOnly = FALSE) {
    if (trailingOnly) command_line[-(1:5)] else command_line
  })
}

stop_script <- function(condition) {
  statement <- get_running_statements()[[1]]
  # The restart unwinds the stack, which records the calls that the error leaves unfinished.
  file <- attr(statement, "srcfile")$filename
  invokeRestart("relimp_stop", build_stop_event(conditionMessage(condition), file, statement[1]))
}

build_stop_event <- function(message, file, line) {
  list(event = "stop", message = message, file = file, line = line)
}

# Like Rscript, run the statements that precede a syntax error.
parse_script <- function(path) {
  lines <- sub("^\xef\xbb\xbf", "", readLines(path, warn = FALSE), useBytes = TRUE)
  parse_lines <- function(count) {
    source_file <- srcfilecopy(path, lines[seq_len(count)], isFile = TRUE)
    tryCatch(parse(text = lines[seq_len(count)], srcfile = source_file), error = identity)
  }
  if (is.expression(code <- parse_lines(length(lines)))) return(list(code = code))
  message <- strsplit(conditionMessage(code), "\n")[[1]][1]
  position <- regmatches(message, regexpr("[0-9]+(?=:[0-9]+[:)]|$)", message, perl = TRUE))
  count <- line <- min(as.integer(position), length(lines))
  while (count > 0 && !is.expression(code)) code <- parse_lines(count <- count - 1)
  message <- sub("^.*:[0-9]+:[0-9]+: ", "", message)
  list(code = code, final_event = build_stop_event(message, path, line))
}

run_statements <- function(code) {
  for (index in seq_along(code)) {
    state$statement <- attr(code, "srcref")[[index]]
    write_event(event = "statement", line = state$statement[1])
    intercept_search_path()
    state$recorded_names <- NULL
    # A promise adds no frame to the global environment, so sys.nframe() is 0, as under Rscript.
    result <- do.call(withVisible, list(intercept_definitions(code[[index]])), envir = globalenv())
    report_unrecorded_calls(code[[index]])
    if (result$visible) eval(quote(base::print(x)), list(x = result$value), globalenv())
  }
}

record_script <- function(path, arguments, directory, max_calls, max_values) {
  list2env(list(directory = directory, max_calls = max_calls, max_values = max_values), state)
  state$call_count <- 0
  options(keep.source = TRUE, device = function(...) grDevices::pdf(NULL, ...))
  startup_options <- c("R", "--no-echo", "--no-restore", paste0("--file=", path))
  intercept_base_functions(c(startup_options, if (length(arguments)) "--args", arguments))
  # R ignores an error in a load hook, which would leave relaimpo's calls unrecorded.
  setHook(packageEvent("relaimpo", "onLoad"), function(...) {
    tryCatch(intercept_relaimpo(), error = stop_script)
  })
  if (isNamespaceLoaded("relaimpo")) intercept_relaimpo()
  write_event(event = "start", r_version = as.character(getRversion()))
  script <- parse_script(path)
  final_event <- withRestarts(relimp_stop = identity, {
    # A stack overflow reaches only the exiting handler.
    tryCatch(withCallingHandlers(run_statements(script$code), error = stop_script),
             error = stop_script)
    if (is.null(script$final_event)) list(event = "end") else script$final_event
  })
  do.call(exit_process, final_event)
}
