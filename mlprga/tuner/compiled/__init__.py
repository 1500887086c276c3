"""A user's `model.fit(...)` on the compiled engine, where that does just what Keras would."""
