"""Beyond Gaussian data: nonlinear pairs, and a bound on the bits of any distribution."""
