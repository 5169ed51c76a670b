"""Find secrets and personal values, and put surrogates in their place. Pure."""
