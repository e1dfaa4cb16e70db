"""The workflow that reproduces the paper: study files, cached stages and outputs."""
