"""The keys under which the hooks and the items hand data to each other."""

import pytest

SHARED_FOLDER_KEY = "tapedeck_shared"
"""The key in an xdist worker's input for the folder that all workers share."""
SUMMARY_LINES = pytest.StashKey[list[str]]()
"""The summary of the suite's whole run, stashed on each of its items."""
