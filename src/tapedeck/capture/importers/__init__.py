"""Read HAR, mitmproxy flow, cassette and GoReplay files onto a tape, and write a tape as HAR."""
