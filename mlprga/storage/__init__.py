"""The model file and its migrations, and the Keras model of the raw columns."""
