"""Read, align and edit the values of an HTTP message, in any body format. This package does no I/O."""
