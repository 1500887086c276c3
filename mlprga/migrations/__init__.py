"""Reading what earlier releases stored. No other part of the package knows their formats."""
