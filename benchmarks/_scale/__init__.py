"""The parts of `bin/bench scale`. They share two cores with the server, so they speak HTTP on bare sockets."""
