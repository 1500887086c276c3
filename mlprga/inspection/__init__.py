"""What a model says besides its prediction: how sure it is, and why."""
