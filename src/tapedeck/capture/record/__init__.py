"""Record the traffic between clients and a service onto a tape, through a proxy."""
