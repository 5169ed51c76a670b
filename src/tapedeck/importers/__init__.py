"""Read HAR, mitmproxy flow, VCR.py and GoReplay files onto a tape, and write a tape as HAR."""
