"""A frozen description of an MLP, its Keras models, and the engines that train it."""
