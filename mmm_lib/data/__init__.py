"""Connectivity, cohorts, readers, the atlas and the simulator. Nothing here imports torch."""
