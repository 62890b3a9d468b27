"""Many seeds, sweeps, the published figures and their export."""
