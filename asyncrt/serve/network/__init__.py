"""Ports, HTTP connections and the gRPC server."""
