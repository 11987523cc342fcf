"""`corral` alone: a prompt that stays at the foot of the terminal while the session scrolls above it."""
