"""The two protocols, each over HTTP and gRPC. Nothing here touches a socket."""
