"""From a table's columns to a matrix that gives products, with centring and scaling applied implicitly."""
