"""Generated images, for demos, tests and the cell benchmark."""
