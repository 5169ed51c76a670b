"""Send a request and get its response: over the network, to an app in this process, or to a command."""
