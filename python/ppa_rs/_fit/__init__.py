"""Fits with every option decided, from rows, series, covariances, stacks and streams."""
