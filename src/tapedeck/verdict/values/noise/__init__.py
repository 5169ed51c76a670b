"""Learn what varies between runs, and hold a live value to that."""
