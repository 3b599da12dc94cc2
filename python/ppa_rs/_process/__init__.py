"""Linear processes driven by Gaussian noise, and the information that maps of them keep."""
