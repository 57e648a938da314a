"""Losses, and the algorithms that minimize a loss plus a penalty along a sequence of lambdas."""
