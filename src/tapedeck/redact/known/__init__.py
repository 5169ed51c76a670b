"""The secrets and people that are known so far, and their surrogates."""
