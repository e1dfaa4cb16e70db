"""Figures and tables. Each function takes tidy tables and returns what it drew."""
