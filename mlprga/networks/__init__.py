"""What a network is: its layers, training settings and weights, and how it predicts."""
