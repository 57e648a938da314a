"""The work behind each route: plain functions from a parsed request to an answer."""
