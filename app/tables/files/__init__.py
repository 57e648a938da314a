"""Uploaded files, read into typed columns."""
