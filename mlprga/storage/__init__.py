"""What a fitted estimator is written to: the model file, and Keras models of the raw columns."""
