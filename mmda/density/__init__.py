"""From a counter's density maps to counts, points and intervals. Plain numpy, so that an export needs no torch."""
