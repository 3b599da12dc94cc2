"""The rows behind the saved files in `fixtures`, and plain answers for them."""

import pickle

import numpy as np

import ppa_rs as ppa

# Patternless whole numbers, which no change in a random generator can alter.
ROWS = (np.arange(1, 2401).reshape(400, 6) ** 3 % 1009).astype(float)
X, Y, CONFOUND = ROWS[:, :3], ROWS[:, 3:5] + ROWS[:, :2], ROWS[:, 5]
SAVED_ROWS = 330


def opened(path):
    return ppa.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())


def correlations(x, y):
    x_basis, y_basis = (np.linalg.qr(side - side.mean(axis=0))[0] for side in (x, y))
    return np.linalg.svd(x_basis.T @ y_basis, compute_uv=False)


def fitted(predictors, targets):
    design = np.column_stack([np.ones(len(targets)), predictors])
    return design @ np.linalg.lstsq(design, targets, rcond=None)[0]
