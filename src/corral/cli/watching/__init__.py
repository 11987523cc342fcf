"""Following a session as it runs: its events, its questions, and how its turn ends."""
