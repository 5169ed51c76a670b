"""The report of a run as a file: JSON, HTML, JUnit or Markdown."""
