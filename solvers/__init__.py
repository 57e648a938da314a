"""The numerics: arrays in, frozen dataclasses out, and nothing of HTTP or JSON."""
