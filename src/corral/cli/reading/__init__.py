"""A log as a person reads it: numbered steps, with their messages, calls and results."""
