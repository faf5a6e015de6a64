"""A ranking service on FastAPI, whose request is a traced function."""
