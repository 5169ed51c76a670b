"""Files of other tools: HAR, mitmproxy flows, VCR.py cassettes and GoReplay. `intake.import_files` is the way in."""
