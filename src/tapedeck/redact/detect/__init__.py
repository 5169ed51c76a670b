"""Find the secrets in one message. Each module goes by one kind of evidence."""
