"""Starting, resetting and stopping the service under test."""
