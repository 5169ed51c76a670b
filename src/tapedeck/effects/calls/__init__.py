"""Stand between a service and the HTTP services that it calls: forward its calls, or answer them from a suite."""
