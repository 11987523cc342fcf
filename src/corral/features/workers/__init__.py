"""Self-hosted environments: workers in a customer's network take sessions from a queue, and run their tool calls."""
