"""Export contracts as OpenAPI, and check traffic against an OpenAPI file."""
