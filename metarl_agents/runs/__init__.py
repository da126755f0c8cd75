"""The training loop, the run folder and sweeps, for any algorithm."""
