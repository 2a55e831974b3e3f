# Read a user's file as an R user would, and compare the result with the table that Python read.

# The data frame `name` of an R file; without `name`, the only one that has all of `columns`.
read_r_table <- function(path, name, columns) {
  objects <- new.env(parent = baseenv())
  is_workspace <- tryCatch(is.character(load(path, objects)), error = function(condition) FALSE)
  root <- if (is_workspace) as.list(objects) else readRDS(path)
  tables <- list()
  collect_tables <- function(value, prefix) {
    if (is.data.frame(value) || is.matrix(value)) {
      tables <<- c(tables, setNames(list(as.data.frame(value)), prefix))
    } else if (inherits(value, "list")) {
      for (index in seq_along(value)) {
        key <- c(names(value)[index], "")[1]
        suffix <- if (nzchar(key)) paste0(if (nzchar(prefix)) "$", key) else sprintf("[[%d]]", index)
        collect_tables(value[[index]], paste0(prefix, suffix))
      }
    }
  }
  collect_tables(root, "")
  if (length(tables) > 1) {
    is_selected <- if (is.null(name)) sapply(tables, function(table) all(columns %in% names(table))) else
      names(tables) == name
    tables <- tables[is_selected]
  }
  if (length(tables) != 1) stop("the file has no single table with the model's columns")
  tables[[1]]
}

read_csv_table <- function(path) {
  lines <- sub("^\ufeff", "", readLines(path, encoding = "UTF-8", warn = FALSE))
  read.csv(text = lines, check.names = FALSE, encoding = "UTF-8")
}

# Apply the deliberate differences: `numeric_na` is missing in text that otherwise holds numbers.
# With `text_na`, text is trimmed, those strings are missing, and empty rows are dropped.
normalize_cells <- function(table, numeric_na = "", text_na = NULL) {
  for (index in which(vapply(table, is.character, NA))) {
    text <- decode_text(table[[index]])
    if (length(text_na)) text <- replace(trimws(text), trimws(text) %in% text_na, NA)
    converted <- type.convert(trimws(text), numeric_na, as.is = TRUE)
    table[[index]] <- if (is.numeric(converted) || length(text_na) && is.logical(converted)) converted else text
  }
  if (length(text_na)) table[rowSums(!is.na(table)) > 0, , drop = FALSE] else table
}

# Unmarked text that is not UTF-8 was saved in a Windows locale.
decode_text <- function(text) {
  is_invalid <- !validEnc(text)
  replace(text, is_invalid, iconv(text[is_invalid], "CP1252", "UTF-8"))
}

# A column as a model uses it: numbers, logicals or a factor. Times are in days, and the level of
# addNA has a name.
convert_column <- function(column) {
  if (inherits(column, "integer64")) return(bit64::as.double.integer64(column))
  if (inherits(column, "haven_labelled")) {
    loadNamespace("haven")
    column <- as.vector(replace(unclass(column), is.na(column), NA))
  }
  if (is.logical(column)) return(column)
  if (is.character(column)) return(factor(decode_text(column)))
  if (is.factor(column)) {
    labels <- decode_text(levels(column))
    labels[is.na(labels)] <- if ("NA" %in% labels) "<NA>" else "NA"
    return(`attr<-`(column, "levels", labels))
  }
  as.numeric(column) / if (inherits(column, "POSIXt")) 86400 else 1
}

get_column_type <- function(column) {
  if (is.ordered(column)) "ordered" else if (is.factor(column)) "factor" else mode(column)
}

# R's column against Python's, as counts, so that no cell reaches a record. The order of text
# levels depends on the locale, so only a factor's order is compared.
compare_column <- function(r_column, python_column) {
  column <- convert_column(r_column)
  python_column <- convert_column(python_column)
  is_equal <- length(column) == length(python_column)
  if (is_equal) {
    is_equal <- is.na(column) & is.na(python_column) | if (is.factor(column) || is.factor(python_column)) {
      as.character(column) == as.character(python_column)
    } else {
      column == python_column | abs(column - python_column) <= 1e-14 * abs(column)
    }
  }
  python_levels <- levels(python_column)
  has_level <- if (is.factor(r_column)) python_levels == levels(column)[seq_along(python_levels)] else
    python_levels %in% levels(column)
  list(type = get_column_type(column), equal_value_count = sum(is_equal, na.rm = TRUE),
       level_count = nlevels(column), equal_level_count = sum(has_level, na.rm = TRUE))
}

# Compare `r_table` with `data`, before and after normalize_cells. `data` in the result has R's
# values in each column that R read with the same type.
compare_tables <- function(r_table, data, columns, ...) {
  if (!all(columns %in% names(r_table))) stop("its table lacks a column that the model uses")
  normalized <- normalize_cells(r_table, ...)
  comparisons <- lapply(columns, function(name) {
    list(raw = compare_column(r_table[[name]], data[[name]]),
         normalized = compare_column(normalized[[name]], data[[name]]))
  })
  for (name in columns[nrow(normalized) == nrow(data)]) {
    column <- convert_column(normalized[[name]])
    if (is.character(normalized[[name]])) column <- factor(column, union(levels(data[[name]]), levels(column)))
    if (get_column_type(column) == get_column_type(data[[name]]) && !inherits(data[[name]], "Date")) data[[name]] <- column
  }
  list(data = data, summary = list(row_counts = c(nrow(r_table), nrow(normalized)), columns = comparisons))
}

# A label for each row's combination of the `columns`; NA if any of them is missing.
label_segments <- function(columns) {
  codes <- lapply(columns, function(column) match(column, unique(column)))
  replace(do.call(paste, unname(codes)), !complete.cases(columns), NA)
}
