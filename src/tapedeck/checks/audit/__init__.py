"""Measure what a suite would miss, by seeding faults in its golden responses and judging them as a replay would."""
