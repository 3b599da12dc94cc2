"""Random arguments, from the ordinary to the absurd, for `test_fuzz.py`."""

import decimal
import fractions

import numpy as np
import pandas as pd

EXTREMES = [np.nan, np.nan, np.inf, -np.inf, 5e-324, -1e-310, 1e308, -1.7e308, 1e160, 1e-170, -0.0]
DTYPES = ["f8", "f4", "f4", ">f8", ">f4", "f2", "g", "i8", "i4", "i2", "i1", "u8", "u1", ">i4", "?"]
ABSURD_NUMBERS = [0, -1, 1, 2, 0.5, 1.0, 1 - 1e-16, -0.0, 1e-300, 2**45, 2**62, 2**63, 10**400]
ABSURD_NUMBERS += [*EXTREMES, np.float32(0.25), np.uint8(3), np.int64(-2), fractions.Fraction(1, 3)]
ABSURD = [None, True, "", "auto", "drop", b"1", 1j, (), [], {}, {1, 2}, object(), len, range(3)]
ABSURD += [[None], [[]], [[1, 2], [3]], [[[1], 2]], (1, 2, 3), ("a", 0.5), (None, 0.5), [{}, {}]]
ABSURD += [decimal.Decimal("0.5"), decimal.Decimal("sNaN"), np.array(0.5), np.array([1, 2]), pd.NA]
ABSURD += [np.zeros((0, 0)), np.zeros((2, 0, 2)), np.ones((2, 2, 2, 2)), np.ma.masked, np.ndarray]
ABSURD += [[np.ones((2, 2)), np.ones((2, 3))], [np.ones(3), 1.0], pd.DataFrame(), pd.Series([])]


def field_of_a_record(array):
    records = np.zeros(array.shape, [("pad", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = [
    np.asfortranarray,
    lambda array: np.flip(np.flip(array).copy()),
    lambda array: np.repeat(array, 2, axis=0)[::2],
    lambda array: np.repeat(array, 3, axis=-1)[..., ::3],
    lambda array: np.repeat(array[..., ::-1], 2, axis=-1)[..., ::-2],
    lambda array: np.concatenate([array, array])[::-1][: len(array)][::-1],
    lambda array: np.ma.masked_where(np.isnan(array), array),
    field_of_a_record,
    read_only,
]


class Awkward:
    """Draws one call's arguments. While `fair` holds, nothing drawn is a reason to refuse it."""

    def __init__(self, random):
        self.random = random
        self.rng = np.random.Generator(np.random.SFC64(random.getrandbits(64)))
        self.fair = True
        self.understood = True
        """Whether the oracles know what the arguments mean."""
        self.precision = np.finfo(float).eps
        self.mischief = random.choice([0, 0.03, 0.1])

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def spoils(self, times=1):
        spoilt = self.chance(self.mischief * times)
        self.fair &= not spoilt
        return spoilt

    def option(self, *sensible):
        if not self.spoils():
            return self.pick(*sensible)
        self.understood = False
        return self.pick(*self.pick(ABSURD, ABSURD_NUMBERS))

    def options(self, **sensible):
        """Leaves most of them out."""
        return {name: self.option(*some) for name, some in sensible.items() if self.chance(0.3)}

    def width(self):
        if self.chance(0.005):  # Enough for other kernels, and for threads.
            return self.random.randint(20, 140)
        return (
            0 if self.spoils(0.2) else self.pick(1, 1, 2, 2, 3, 4, 5, 9, self.random.randint(1, 20))
        )

    def height(self):
        if self.chance(0.02):
            return self.random.randint(90, 2000)
        return self.random.randint(0, 6) if self.chance(0.15) else self.random.randint(7, 90)

    def numbers(self, *shape):
        """Normal numbers, perhaps with columns that are degenerate or in extreme units."""
        values = self.rng.normal(size=shape)
        if not values.size:
            return values
        column = (..., self.random.randrange(shape[-1]))
        if self.chance(0.1):
            values[column] = self.pick(
                0.0, 0.1, values[..., 0], values[..., 0] + 1e-9 * values[column]
            )
        if self.chance(0.1):
            values[column] += self.pick(1e3, 1e9)
        if self.spoils(2):
            values[self.pick(column, ...)] *= 10.0 ** self.pick(
                -320, -300, -160, -150, 150, 160, 298
            )
        return self.sprinkled(values)

    def sprinkled(self, values):
        while values.size and self.spoils(2):
            values.flat[self.random.randrange(values.size)] = self.pick(*EXTREMES)
        return values

    def covariance(self, width, leading=()):
        """Perhaps singular, or in extreme units."""
        root = self.rng.normal(size=(*leading, width, self.pick(width + 9, width + 9, width // 2)))
        matrix = root @ root.swapaxes(-1, -2)
        if self.spoils(3):
            units = 10.0 ** self.rng.choice([0, self.pick(-161, -150, -80, 80, 150, 153)], width)
            matrix = matrix * units * units[:, None]
        return self.sprinkled(matrix)

    def given(self, values, dtypes=DTYPES):
        """`values` in some type, layout and container, and the float64 numbers that then holds."""
        if self.spoils(0.5):
            self.understood = False
            return self.pick(
                *self.mangled(values), self.pick(*ABSURD), self.pick(*EXTREMES)
            ), values
        array = values.astype(self.pick(*dtypes)) if self.chance(0.3) else values.copy()
        if array.ndim and array.size and self.spoils(0.5):
            array = np.broadcast_to(self.pick(array[:1], array[..., :1]), array.shape)
        elif array.ndim and self.chance(0.5):
            array = self.pick(*LAYOUTS)(array)
        exact = np.ma.filled(array.astype(float), np.nan)
        self.fair &= bool(np.isfinite(exact).all())
        if array.dtype.kind == "f":
            self.precision = max(self.precision, float(np.finfo(array.dtype).eps))
        if array.size and array.dtype == float and self.chance(0.05):
            frame = pd.DataFrame(exact) if exact.ndim == 2 else exact
            array = self.pick(exact.tolist(), exact.astype(object), frame)
        return array, exact

    @staticmethod
    def mangled(values):
        values = np.atleast_1d(values)
        shapes = [values[1:], values[..., 1:], values[:0], values[None], values.T, values.ravel()]
        return [*shapes, values[::-1][:0], values + 0j, np.zeros(values.shape, "M8[s]")]

    def rows(self, *shape):
        return self.given(self.numbers(*shape))

    def matrix(self, values):
        return self.given(values, ["f8", ">f8", "f4", "g"])

    def weights(self, *shape):
        """Often none."""
        if self.chance(0.7):
            return None, np.ones(shape)
        return self.given(self.sprinkled(self.rng.integers(0, 4, shape) * 1.0), ["f4", "i2", "u1"])

    def labels(self, count):
        self.fair = False  # Some groups are too few or too uneven.
        labels = self.rng.integers(0, self.pick(1, 2, 8, 30), count)
        if self.spoils():
            return self.pick(*ABSURD, [[{}]] * count, [[1], *[1] * count], labels * np.nan)
        return self.pick(labels, np.sort(labels), labels.astype(str), labels.tolist())
