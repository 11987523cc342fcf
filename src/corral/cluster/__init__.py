"""Many servers as one: `api` nodes take requests, `brain` nodes run jobs, and `hands` nodes hold sandboxes.

Every node is built from the same parts. What differs is which jobs it runs, and where it finds a session's files.
"""
