"""From a file to a saved model with its certificate, and from that to predictions."""
