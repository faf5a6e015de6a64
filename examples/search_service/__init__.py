"""A streaming search service on FastAPI, in plain async code. Start reading at search.py."""
