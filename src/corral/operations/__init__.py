"""What the core does, apart from how it is asked. Most operations are functions of a transaction."""
