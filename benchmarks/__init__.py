"""The service, timed beside its peers. Run `scripts/benchmark --help`."""
