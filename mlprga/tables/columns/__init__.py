"""Parsing cells into columns of numbers, dates, categories or text, and into targets."""
