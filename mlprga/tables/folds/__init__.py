"""Cutting rows into folds, with respect for what ties rows together: groups, copies and time."""
