"""Covariances of rows that keep arriving."""

from .lagged import LaggedCovariance
from .tables import Covariance

__all__ = ["Covariance", "LaggedCovariance"]
