"""Each module here is a suite: its docstring introduces its table, and its `CASES` are the rows. It may
have a `report`, which turns what the cases found into the table's rows.

A new peer is a file in `peers/tools/` with a function for each task, a line in that language's package
list, and a `Peer` in the suite. A penalty other than the elastic net gives `Comparison` its own `error`.
"""
