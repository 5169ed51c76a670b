"""What a suite would miss: faults are seeded into its golden answers, and judged as a replay would judge them."""
