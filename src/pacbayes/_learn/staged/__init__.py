"""Any scikit-learn estimator, certified in stages or on held-out rows."""
