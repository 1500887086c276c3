"""Training many networks: the keras, cpu and batched engines, on threads and clusters."""
