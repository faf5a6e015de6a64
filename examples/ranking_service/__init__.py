"""A ranking service on FastAPI. docs/tutorial.md builds it step by step."""
