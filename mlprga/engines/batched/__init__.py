"""The `batched` engine: many networks as one tensor axis, in `keras.ops`, compiled by XLA.

A *lane* is one position on that axis. It holds one network, padded with zeros to the lane's size.
"""
