"""OpenAPI files: written from contracts, and held against traffic."""
