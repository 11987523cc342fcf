"""`corral acp`: sessions as the Agent Client Protocol shows them to an editor."""
