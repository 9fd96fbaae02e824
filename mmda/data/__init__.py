"""Reading images and labels, and pairing two domains."""
