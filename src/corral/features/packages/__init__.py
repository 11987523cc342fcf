"""The software in a sandbox: declared packages, the registries that they come from, and the operator's toolchains."""
