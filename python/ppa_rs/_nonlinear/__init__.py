"""Beyond Gaussian data: nonlinear pairs, and a bound on the bits of any distribution."""

IN_RUNS = "The rows were taken for a series. If they are merely sorted, shuffle them first."
