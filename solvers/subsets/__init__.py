"""Subset selection: which terms go into a fit with no penalty."""
