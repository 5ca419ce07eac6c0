"""Time every function, and the core methods at many sizes: `python -m benchmarks.sizes`."""

# Peers import `experiments` in their own environments, so this must import nothing.
