"""Read and search text: the leaves of a message, the spellings of a value, names and addresses."""
