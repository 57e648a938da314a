"""Linear programs whose costs move with lambda: quantile regression and the Dantzig selector."""
