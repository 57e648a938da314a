"""From a request to the problems that methods solve: on all rows, and on each training fold."""
