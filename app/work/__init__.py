"""Running computations off the event loop: in turn, within limits, and until they are told to stop."""
