"""Distributions whose mutual information is known exactly.

`TASKS` are the 40 of Czyż, Grabowski, Vogt, Beerenwinkel and Marx, "Beyond Normal: On the
Evaluation of Mutual Information Estimators" (2023), with the parameters of their `benchmark-mi`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

Array = np.ndarray
Change = Callable[[Array], Array]


class Task(NamedTuple):
    name: str
    bits: float
    draw: Callable[[np.random.Generator, int], tuple[Array, Array]]

    def sample(self, rows: int, seed: int) -> tuple[Array, Array]:
        return self.draw(np.random.default_rng(seed), rows)

    def through(self, name: str, of_x: Change, of_y: Change | None = None) -> "Task":
        """Seen through maps that lose nothing, and so leave the bits as they are."""

        def draw(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
            x, y = self.draw(rng, rows)
            return of_x(x), (of_y or of_x)(y)

        return Task(f"{name} of {self.name}", self.bits, draw)


def normal(name: str, covariance: Array) -> Task:
    d, root = len(covariance) // 2, np.linalg.cholesky(covariance)
    x, y, both = (
        np.linalg.slogdet(part)[1] for part in (covariance[:d, :d], covariance[d:, d:], covariance)
    )

    def draw(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        z = rng.normal(size=(rows, 2 * d)) @ root.T
        return z[:, :d], z[:, d:]

    return Task(f"{name} {d}+{d}", (x + y - both) / np.log(4), draw)


def dense(d: int, r: float = 0.5) -> Task:
    """Every two columns have the same correlation."""
    return normal("dense normal", r + (1 - r) * np.eye(2 * d))


def paired(d: int, r: float = 0.8, pairs: int = 2) -> Task:
    """The first few columns of x are each correlated with their like in y."""
    cross = np.diag(r * (np.arange(d) < pairs))
    name = f"{pairs}-pair normal" if d > 1 else "normal"
    return normal(name, np.block([[np.eye(d), cross], [cross, np.eye(d)]]))


def student(d: int, dof: float) -> Task:
    """Uncorrelated sides that share only their scale."""

    def entropy(width: int) -> float:
        return float(stats.multivariate_t(shape=np.eye(width), df=dof).entropy())

    def draw(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        z = rng.normal(size=(rows, 2 * d)) / np.sqrt(rng.chisquare(dof, (rows, 1)) / dof)
        return z[:, :d], z[:, d:]

    return Task(f"Student({dof}) {d}+{d}", (2 * entropy(d) - entropy(2 * d)) / np.log(2), draw)


def uniform_noise(reach: float) -> Task:
    nats = reach - np.log(2 * reach) if reach <= 0.5 else 0.25 / reach

    def draw(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        x = rng.uniform(size=(rows, 1))
        return x, x + rng.uniform(-reach, reach, (rows, 1))

    return Task(f"uniform noise ±{reach} 1+1", nats / np.log(2), draw)


def uniform(task: Task) -> Task:
    return task.through("CDF", special.ndtr)


def half_cube(task: Task) -> Task:
    return task.through("half-cube", lambda z: z * np.sqrt(np.abs(z)))


def asinh(task: Task) -> Task:
    return task.through("asinh", np.arcsinh)


def bimodal(task: Task) -> Task:
    def quantiles(share: float, first: float, second: float) -> Change:
        grid = np.linspace(first - 7, second + 7, 20_001)
        cdf = share * special.ndtr(grid - first) + (1 - share) * special.ndtr(grid - second)
        return lambda z: np.interp(special.ndtr(z), cdf, grid)

    return task.through("bimodal", quantiles(0.3, 0, 5), quantiles(0.5, -1, 3))


def wiggly(task: Task) -> Task:
    def waves(*terms: tuple[float, float, float]) -> Change:
        return lambda z: z + sum(size * np.sin(rate * z + phase) for size, rate, phase in terms)

    of_x = waves((0.4, 1, 0), (0.2, 1.7, 1), (0.03, 3.3, -2.5))
    return task.through("wiggle", of_x, waves((-0.4, 0.4, 0), (0.17, 1.3, 3.5), (0.02, 4.3, -2.5)))


def swiss_roll(task: Task) -> Task:
    def rolled(x: Array) -> Array:
        angle = 1.5 * np.pi * (1 + 2 * x)
        return np.hstack([np.cos(angle), np.sin(angle)]) * angle / 21

    return uniform(task).through("Swiss roll", rolled, lambda y: y)


def spiral(task: Task, speed: float = 1.0) -> Task:
    """Turns each row in one plane, by an angle that grows with its squared length."""

    def turning(first: int) -> Change:
        def turned(z: Array) -> Array:
            z = z.copy()
            plane = (z[:, first] + 1j * z[:, first + 1]) * np.exp(1j * speed * np.mean(z**2, 1))
            z[:, first], z[:, first + 1] = plane.real, plane.imag
            return z

        return turned

    return task.through("spiral", turning(0), turning(1))


def _tasks() -> list[Task]:
    one, several = paired(1, 0.75), [paired(d) for d in (3, 5, 25)]
    students = [(1, 1), (2, 1), (2, 2), (3, 2), (3, 3), (5, 2), (5, 3)]
    return [
        one,
        *(change(one) for change in (uniform, bimodal, wiggly, half_cube, swiss_roll)),
        *map(uniform_noise, (0.1, 0.75)),
        *map(dense, (2, 3, 5, 25, 50)),
        paired(2),
        *several,
        *(student(*case) for case in students),
        *(asinh(student(*case)) for case in [(1, 1), (2, 1), (3, 2), (5, 2)]),
        *(change(task) for change in (uniform, half_cube, spiral) for task in several),
        *(spiral(uniform(task)) for task in several),
    ]


TASKS = _tasks()
OTHER_TASKS = [
    bimodal(paired(1, 0.4)),
    wiggly(paired(1, 0.97)),
    swiss_roll(paired(1, 0.55)),
    uniform_noise(0.04),
    uniform_noise(0.45),
    dense(7, 0.3),
    half_cube(paired(9, 0.6, pairs=4)),
    student(4, 2.5),
    asinh(student(7, 1.2)),
    spiral(paired(4, 0.7), speed=0.6),
    spiral(uniform(paired(6, 0.9, pairs=3)), speed=1.5),
    spiral(paired(8, 0.75), speed=1.4),
]
"""The same families with other parameters. No default was chosen with these."""
