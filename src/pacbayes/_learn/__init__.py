"""Learners that come with a certificate, as scikit-learn estimators."""
