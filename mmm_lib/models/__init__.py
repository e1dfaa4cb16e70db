"""Ridge solvers, the source network, fine-tuning, source models and stackers."""
