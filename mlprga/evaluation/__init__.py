"""Estimates for new rows: hold-outs, nested cross-validation, metrics, baselines and a report."""
