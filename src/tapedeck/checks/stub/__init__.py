"""A stand-in for the service, which answers from the goldens."""
