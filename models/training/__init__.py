"""Training methods. They fit heads on plain arrays of backbone vectors."""
