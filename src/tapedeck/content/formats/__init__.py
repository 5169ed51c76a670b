"""One module per format. Each reads text into a tree, and says where every leaf lies."""
