"""The model server. Each part imports only those listed after it.

process, workers     `asyncrt serve`: the life of one process, and a supervisor of several
server               `ModelServer`
network/, asgi       two ways for requests to arrive: our own ports, or an ASGI server
service              the models and their routes, as both of those run them
sample, channel      the `curl` line, and calls between the supervisor and a worker
apis/                TensorFlow Serving's API and the Open Inference Protocol, over HTTP and gRPC
models/              configs, versions on disk, loading, warming up and swapping
metrics, prometheus  counting, and the text that Prometheus reads
background, offload  threads and processes for work that would hold up the loop
settings, status, messages
"""
