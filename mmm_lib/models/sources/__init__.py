"""Source models: what they hold, how they are trained or imported, and their files."""
