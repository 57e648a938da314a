"""Each module here is a suite: its docstring introduces its table, and its `CASES` are the rows.

A new peer is a file in `peers/tools/` with a function for each task, a line in that language's package
list, and a `Peer` in the suite. A penalty other than the elastic net gives `Comparison` its own `error`.
"""
