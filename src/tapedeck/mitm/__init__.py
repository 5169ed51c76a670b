"""The only home of mitmproxy."""
