"""The program that serves the tools from inside a sandbox.

It is shipped as a zip and runs without Corral, so it uses only the standard library and relative imports. It has
one thread, which makes it safe to fork.
"""
