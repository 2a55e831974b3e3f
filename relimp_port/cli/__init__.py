"""The `relimp` command: it parses, calls the public functions, and prints."""
