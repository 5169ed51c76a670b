"""Settings, the key, and named secrets: all that comes from outside the command line."""
