"""How a sample was drawn, in parts that turn influence values into a covariance."""
