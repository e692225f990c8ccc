"""Linear learners with PAC-Bayes certificates."""
