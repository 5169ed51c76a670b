"""The files that tapedeck keeps. An older format becomes the model of today here, and nothing above knows of it."""
