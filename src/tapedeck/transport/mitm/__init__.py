"""All code that imports mitmproxy."""
