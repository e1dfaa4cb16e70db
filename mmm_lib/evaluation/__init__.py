"""Protocols, scores, significance and importance."""
