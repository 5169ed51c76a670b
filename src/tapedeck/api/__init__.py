"""Every workflow, once. The command line, the pytest plugin and `import tapedeck` all call these functions."""
