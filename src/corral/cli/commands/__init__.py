"""The subcommands: each parses its arguments, calls the modules beside this package, and prints."""
