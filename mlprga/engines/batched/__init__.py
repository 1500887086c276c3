"""The `batched` engine: many networks as one tensor axis, in `keras.ops`, compiled by XLA."""
