"""Linear processes: autoregressions, their forecasts, and the information that they carry."""
