"""The typed results of the workflows. Engines make them, and `report` renders them."""
