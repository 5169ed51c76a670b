"""The entry point that a mitmproxy script imports. The recorder itself is in `capture/record/`."""
