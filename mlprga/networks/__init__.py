"""What a network is: its layers, training settings and weights, its forward pass, and its Keras model."""
