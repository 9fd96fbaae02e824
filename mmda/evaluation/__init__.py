"""How good a model is: its scores against labels, and what can be told without them."""
