"""Chromium without a window, and with no traffic of its own."""

import os
import shutil

from selenium.webdriver import Chrome, ChromeOptions, ChromeService

FLAGS = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1280,1000",
)  # fmt: skip


def is_installed():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


def chromium():
    options = ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*FLAGS, "--no-sandbox") if os.geteuid() == 0 else FLAGS:
        options.add_argument(flag)
    return Chrome(options, ChromeService(shutil.which("chromedriver")))
