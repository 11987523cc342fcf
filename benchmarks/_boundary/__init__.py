"""The parts of the boundary trial."""
