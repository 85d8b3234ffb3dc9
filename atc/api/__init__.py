"""atc from Python: fitting a table, using the result, and a scikit-learn estimator."""
