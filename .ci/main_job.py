"""What a user does first, run against an installed package that has nothing but NumPy beside it."""

import sysconfig
import tempfile
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import ppa_rs as ppa

package = Path(ppa.__file__).resolve().parent
assert package.parent == Path(sysconfig.get_path("platlib")).resolve(), (
    f"{package} is not installed"
)
assert (package / "py.typed").exists() and (package / "_ppa_core.pyi").exists()

rng = np.random.default_rng(0)
x = rng.normal(size=(50_000, 9))
y = x[:, :5] * [2.0, 1.0, 0.5, 0.0, 0.0] + rng.normal(size=(50_000, 5))
pairs = ppa.fit(x, y)
x_basis, y_basis = (np.linalg.qr(rows - rows.mean(axis=0))[0] for rows in (x, y))
assert_allclose(pairs.correlations, np.linalg.svd(x_basis.T @ y_basis)[1], atol=1e-12)

with tempfile.TemporaryDirectory() as folder:
    pairs.top(fraction=0.9).save(Path(folder, "pairs.npz"))
    best = ppa.load(Path(folder, "pairs.npz"))
u, v = best.encode_x(x), best.encode_y(y)
assert_allclose(u.T @ v / (len(x) - 1), np.diag(pairs.correlations[:2]), atol=1e-12)

try:
    import ppa_rs.sklearn
except ImportError as error:
    assert "ppa-rs[sklearn]" in str(error), error

print(f"{pairs.mutual_information:.3f} bits with {ppa.build_info()} and NumPy {np.__version__}")
