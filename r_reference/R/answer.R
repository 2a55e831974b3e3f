# The R side of the bridge. This file evaluates to a request handler, which runs lines of R code
# and returns their value or their error as one prefixed line of JSON.
local(envir = new.env(parent = baseenv()), {
  escape_string <- function(text) {
    code_points <- utf8ToInt(text)
    characters <- intToUtf8(code_points, multiple = TRUE)
    needs_escape <- code_points < 32 | code_points %in% c(34, 92)
    characters[needs_escape] <- sprintf("\\u%04x", code_points[needs_escape])
    paste(characters, collapse = "")
  }

  quote_strings <- function(texts) {
    texts <- iconv(enc2utf8(texts), "UTF-8", "UTF-8", sub = "?")
    needs_escape <- grepl("[\001-\037\"\\]", texts, useBytes = TRUE)
    if (any(needs_escape)) texts[needs_escape] <- vapply(texts[needs_escape], escape_string, "")
    sprintf('"%s"', texts)
  }

  # A value with names becomes an object, and one without becomes an array. NA becomes null.
  format_json <- function(value) {
    if (is.null(value)) return("null")
    items <- switch(typeof(value),
      list = vapply(value, format_json, ""),
      character = quote_strings(value),
      logical = c("false", "true")[value + 1],
      sub("Inf", "Infinity", sprintf("%.17g", as.numeric(value)), fixed = TRUE))
    if (!is.list(value)) items[is.na(value)] <- "null"
    if (is.null(names(value))) return(paste0("[", paste(items, collapse = ","), "]"))
    members <- sprintf("%s:%s", quote_strings(names(value)), items)
    paste0("{", paste(members, collapse = ","), "}")
  }

  function(lines) {
    json <- tryCatch({
      code <- parse(text = lines, encoding = "UTF-8", keep.source = FALSE)
      scope <- list2env(list(format_json = format_json), parent = globalenv())
      format_json(list(value = eval(code, scope)))
    }, error = function(condition) format_json(list(error = conditionMessage(condition))))
    paste0("\n@response ", json)
  }
})
