"""Learn what was detected, find its copies, and put surrogates in their place."""
