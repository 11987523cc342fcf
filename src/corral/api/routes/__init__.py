"""The routes of the core. Features bring their own."""
