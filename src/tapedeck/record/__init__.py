"""Recording: a proxy between clients and a service, and what it takes onto a tape."""
