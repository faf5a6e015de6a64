"""Generators of calls for the differential test, a module for each family of ops."""
