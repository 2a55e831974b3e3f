# Find the file and line of a running call, and the loop iteration that it belongs to.

index_source_file <- function(source_file) {
  tokens <- utils::getParseData(source_file)
  get_parent <- function(ids) tokens$parent[match(ids, tokens$id)]
  is_target <- tokens$token == "SYMBOL_FUNCTION_CALL" & tokens$text %in% RECORDED_FUNCTIONS
  call_sites <- lapply(which(is_target), function(row) {
    call_id <- get_parent(tokens$parent[row])
    siblings <- tokens[tokens$parent == get_parent(call_id), ]
    is_assigned <- nrow(siblings) == 3 && siblings$token[2] %in% c("LEFT_ASSIGN", "EQ_ASSIGN")
    call <- str2lang(paste0("(", utils::getParseText(tokens, call_id), ")"))[[2]]
    list(name = tokens$text[row], line = tokens$line1[row], column = tokens$col1[row],
         arguments = as.list(call)[-1],
         target = if (is_assigned) utils::getParseText(tokens, siblings$id[1]))
  })
  loops <- lapply(which(tokens$token == "FOR"), function(row) {
    loop <- tokens[tokens$id == tokens$parent[row], ]
    header_id <- tokens$id[tokens$parent == loop$id & tokens$token == "forcond"]
    variable <- tokens$text[tokens$parent == header_id & tokens$token == "SYMBOL"]
    list(variable = variable, lines = loop$line1:loop$line2)
  })
  list(call_sites = call_sites, loops = loops)
}

source_indexes <- utils::hashtab("address")

get_source_index <- function(source_file) {
  if (is.null(source_indexes[[source_file]])) {
    source_indexes[[source_file]] <- as.list(evaluate_isolated(index_source_file(source_file)))
  }
  source_indexes[[source_file]]
}

# The user's statements that are running, innermost first. Packages have aliased source files.
get_running_statements <- function(frame_count = sys.nframe()) {
  references <- c(list(state$statement), lapply(sys.calls()[seq_len(frame_count)], attr, "srcref"))
  rev(Filter(function(reference) {
    source_file <- attr(reference, "srcfile")
    identical(class(source_file)[1], "srcfilecopy") && isTRUE(source_file$isFile)
  }, references))
}

# A statement can span lines and hold several calls, so match `call` against the parsed ones.
# Without a match, as under do.call or lapply, the location is the innermost statement.
locate_call <- function(call, function_name, statements) {
  arguments <- as.list(call)[-1]
  is_named <- is.language(call[[1]]) && any(startsWith(all.names(call[[1]]), function_name))
  for (statement in if (is_named) statements) {
    source_file <- attr(statement, "srcfile")
    for (site in get_source_index(source_file)$call_sites) {
      is_inside <- site$line >= statement[1] && site$line <= statement[3]
      if (is_inside && site$name == function_name && identical(site$arguments, arguments)) {
        return(c(list(file = source_file$filename), site[c("line", "column", "target")]))
      }
    }
  }
  list(file = attr(statements[[1]], "srcfile")$filename, line = statements[[1]][1])
}

# The current items of the enclosing lapply-like calls and `for` loops, innermost first.
get_iteration_keys <- function(statements, caller) {
  keys <- list()
  for (frame_number in rev(seq_len(sys.nframe()))) {
    if (!identical(sys.function(frame_number), lapply)) next
    frame <- sys.frame(frame_number)
    if (is.null(frame$i) || is.null(attr(frame$X, "names")) && !is.atomic(frame$X)) next
    items <- if (is.null(names(frame$X))) frame$X else names(frame$X)
    keys <- c(keys, item = as.character(items[[frame$i]]))
  }
  if (length(keys)) names(keys) <- make.unique(names(keys), "_")
  for (statement in statements) {
    for (loop in rev(get_source_index(attr(statement, "srcfile"))$loops)) {
      value <- if (statement[1] %in% loop$lines) get0(loop$variable, caller)
      if (is.atomic(value) && length(value) == 1) keys[[loop$variable]] <- value
    }
  }
  lapply(keys[!duplicated(names(keys))], as.character)
}
