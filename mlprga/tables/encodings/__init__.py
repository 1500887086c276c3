"""Encoding parsed columns as a network's inputs, with every step that is fitted to the rows."""
