"""Work on all that a server keeps: backups, restoring, moving up, and retention."""
