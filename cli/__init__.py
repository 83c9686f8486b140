"""The command line: parse arguments, call below, print."""
