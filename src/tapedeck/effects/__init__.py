"""What a service does besides answering. Each channel is one package with one observer."""
