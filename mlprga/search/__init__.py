"""Joins evolution to networks: genes to descriptions, and generations to scores."""
