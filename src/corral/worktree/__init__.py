"""What the terminal and the server both do with a person's files: bundle them, merge them, and ask git about them."""
