"""Turn raw exchanges into a tape (sanitize, spool and seal), and scan stored files for leaks."""
