"""Consumer contracts: derived from traffic, checked for shape, and exchanged as Pact and OpenAPI."""
