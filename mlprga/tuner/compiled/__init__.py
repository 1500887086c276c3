"""Running a call of Keras's `fit` on the compiled engine, where that gives the same result."""
