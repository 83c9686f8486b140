"""One module per engine: its adapter and the reader of its saved runs."""
