"""The cases of `calibrate`. Methods were developed on `TUNED`, and only then run on `UNSEEN`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import simulations as s
from .simulations import Draw, Noise, autoregressive, gaussian, planted, walk


class Case(NamedTuple):
    name: str
    draw: Draw
    pair: int = 0
    """The pair that is tested, from 0; for coverage, how many are real."""


class Cases(NamedTuple):
    false_alarms: list[Case]
    power: list[Case]
    coverage: list[Case]
    held_out: list[Case]


def unrelated(name: str, noise: Noise, n: int, p: int, q: int, **options: Any) -> Case:
    return Case(f"{name}, {n:,} × ({p}+{q})", planted(noise, n, p, q, **options))


def with_two_pairs(
    name: str, noise: Noise, n: int, p: int, q: int, r: tuple[float, float], **options: Any
) -> Cases:
    """The same data with no pair, with one and with two."""
    name = f"{name}, {n:,} × ({p}+{q})"
    none, one, two = (planted(noise, n, p, q, r[:count], **options) for count in range(3))
    has_truth = noise is not WALK and options.get("shrinkage") != "auto" and "pca" not in options
    return Cases(
        [Case(name, none), Case(f"{name}, after one pair", one, 1)],
        [Case(f"{name}, second pair", two, 1)],
        [Case(name, two, 2)] * has_truth,
        [],
    )


def with_views(name: str, noise: Noise, n: int, widths: list[int], **options: Any) -> Cases:
    """The same views with no component, with one and with two."""
    name = f"views: {name}, {n:,} × {len(widths)} views of up to {max(widths)}"
    r = WIDE if noise is WALK or "shrinkage" in options else USUAL
    none, one, two = (s.many_views(noise, n, widths, r[:count], **options) for count in range(3))
    return Cases(
        [Case(name, none), Case(f"{name}, after one", one, 1)],
        [Case(f"{name}, second component", two, 1)],
        [Case(name, two, 2)] * (noise is not WALK and "shrinkage" not in options),
        [Case(name, s.given(none, k=1))] * (noise is WALK),
    )


def with_sparse(name: str, noise: Noise, n: int, p: int, q: int, used: int) -> Cases:
    name = f"sparse: {name}, {n:,} × ({p}+{q}), keep={used}"
    none, one = (s.sparse(noise, n, p, q, used, r) for r in ((), (0.9 if noise is WALK else 0.8,)))
    return Cases(
        [Case(name, none)],
        [Case(name, one)],
        [Case(name, one, 1)] * (noise is gaussian),
        [Case(name, s.given(none, shrinkage=None))] * (noise in (gaussian, WALK)),
    )


def joined(*parts: Cases) -> Cases:
    return Cases(*([case for cases in kind for case in cases] for kind in zip(*parts, strict=True)))


WALK, USUAL, STRONG, WIDE = walk(), (0.8, 0.5), (0.9, 0.7), (0.97, 0.9)
RETURNS = s.stochastic_volatility(0.97, 0.7, shared=True)
BURSTS = s.stochastic_volatility(0.9, 1.0, shared=True)
HALF: dict[str, Any] = {"shrinkage": 0.5}

TUNED = joined(
    with_two_pairs("independent", gaussian, 200, 5, 5, USUAL),
    with_two_pairs("few rows", gaussian, 60, 8, 6, STRONG),
    with_two_pairs("heavy tails (t, 3 d.f.)", s.student(3), 200, 5, 5, USUAL),
    with_two_pairs("AR(0.9)", autoregressive(0.9), 600, 4, 4, USUAL),
    with_two_pairs("random walks", WALK, 300, 4, 4, WIDE),
    with_two_pairs("AR(0.8), 5 confounds", autoregressive(0.8), 300, 4, 4, USUAL, c=5),
    with_two_pairs("random walks, 3 confounds", WALK, 300, 4, 4, WIDE, c=3),
    with_two_pairs("40 confounds", gaussian, 150, 5, 5, USUAL, c=40),
    with_two_pairs("groups of 2 to 10", s.clustered, 216, 4, 4, USUAL),
    with_two_pairs("groups, 10 confounds", s.clustered, 108, 3, 3, STRONG, c=10),
    with_two_pairs("wide", gaussian, 30, 60, 40, WIDE, **HALF),
    with_two_pairs("wide, 5 confounds", gaussian, 30, 60, 40, WIDE, c=5, **HALF),
    with_two_pairs("wide, AR(0.6)", autoregressive(0.6), 40, 60, 45, WIDE, **HALF),
    with_two_pairs('wide, "auto"', gaussian, 30, 60, 15, WIDE, shrinkage="auto"),
    with_two_pairs("wide, pca=5", gaussian, 30, 60, 40, WIDE, pca=5),
    with_views("independent", gaussian, 200, [5, 3, 4]),
    with_views("AR(0.8)", autoregressive(0.8), 500, [3, 3, 3, 3]),
    with_views("random walks", WALK, 300, [3, 3, 3]),
    with_views("groups", s.clustered, 216, [4, 3, 3]),
    with_views("wide", gaussian, 40, [60, 50, 10], **HALF),
    with_views("one map", gaussian, 150, [4] * 6, shared_map=True),
    with_sparse("independent", gaussian, 100, 60, 40, 3),
    with_sparse("random walks", WALK, 200, 12, 12, 2),
    with_sparse("groups", s.clustered, 216, 20, 20, 2),
    Cases(
        false_alarms=[
            Case(
                "views: shared volatility, 600 × 3 views of 3", s.many_views(RETURNS, 600, [3] * 3)
            ),
            Case(
                "views: oscillations, 200 × 4 views of 3",
                s.many_views(s.oscillation(12, 0.995), 200, [3] * 4),
            ),
            Case(
                "sparse: after one pair, 100 × (20+20), keep=2",
                s.sparse(gaussian, 100, 20, 20, 2, (0.85,), k=2),
                1,
            ),
            Case("sparse: shared volatility, 400 × (12+12)", s.sparse(RETURNS, 400, 12, 12, 2)),
            Case(
                "sparse: oscillations, 200 × (12+12)",
                s.sparse(s.oscillation(12, 0.995), 200, 12, 12, 2),
            ),
            Case(
                "sparse: one slow column a side, 150 × (20+20)",
                s.given(s.unlike(s.one_slow(0.98), s.one_slow(0.98), 150, 20, 20), keep=1),
            ),
            Case(
                "sparse: 4 trials, each at its own level",
                s.given(s.offset_trials(4, 60, 10), keep=2),
            ),
            Case(
                'sparse: keep="auto", 60 × (10+10)', s.sparse(gaussian, 60, 10, 10, 1, keep="auto")
            ),
            unrelated(
                "lags: x_lags=range(6) of AR(0.9)", autoregressive(0.9), 400, 2, 2, x_lags=range(6)
            ),
            Case(
                "lags: returns against their own past, delays=3",
                s.given(s.own_future(RETURNS, 800, 2, 1, True), delays=3),
            ),
            unrelated("shared stochastic volatility", RETURNS, 1000, 3, 3),
            unrelated("shared GARCH", s.garch(0.12, 0.86, shared=True), 500, 5, 5),
            unrelated("prices with shared volatility", s.summed(RETURNS), 500, 3, 3),
            unrelated("prices with shared volatility", s.summed(BURSTS), 250, 2, 4),
            Case("lead and lag of such returns, 1,000 rows", s.lead_lag(RETURNS, 1000, 3)),
            unrelated("oscillations", s.oscillation(12, 0.995), 200, 8, 8),
            unrelated("oscillations", s.oscillation(12, 0.995), 200, 3, 3),
            unrelated("oscillations in noise", s.oscillation(12, 0.995, 0.5), 200, 3, 3),
            unrelated("walks with drift", walk(drift=0.3), 200, 3, 3),
            unrelated("walks with drift", walk(drift=0.1), 20_000, 2, 2),
            unrelated("walks in noise", walk(noise=5), 300, 3, 3),
            unrelated("noise on trends", s.trend(3), 200, 3, 3),
            unrelated("noise on steep trends", s.trend(50), 200, 3, 3),
            Case(
                "AR(0.95) against one slow column of 30, 100 rows",
                s.unlike(autoregressive(0.95), s.one_slow(0.95), 100, 1, 30),
            ),
            unrelated(
                "AR(0.9), within weekdays",
                autoregressive(0.9),
                210,
                3,
                3,
                within=np.arange(210) % 7,
            ),
            unrelated(
                "AR(0.9), within months",
                autoregressive(0.9),
                210,
                3,
                3,
                within=np.arange(210) // 30,
            ),
            unrelated(
                "within 100 scattered pairs", gaussian, 200, 5, 5, within=np.arange(200) % 100
            ),
            unrelated("walks, in groups of 30 rows", WALK, 600, 3, 3, groups=np.arange(600) // 30),
            unrelated("wide, groups, 3 confounds", s.clustered, 63, 80, 50, c=3, **HALF),
            unrelated('"auto"', gaussian, 40, 10, 10, shrinkage="auto"),
            unrelated('"auto"', gaussian, 60, 25, 8, shrinkage="auto"),
            Case(
                "after 3 shared of 6 factors, 64 × (1000+10)",
                s.factors(64, 1000, 10, 3, 3, 1, **HALF),
                3,
            ),
            Case(
                "after 2 shared of 4 factors, 100 × (5000+20)",
                s.factors(100, 5000, 20, 2, 2, 1, **HALF),
                2,
            ),
            Case(
                "after 1 shared of 4 factors, 250 × (10+10)",
                s.factors(250, 10, 10, 1, 3, 1, **HALF),
                1,
            ),
            Case("20 trials, less a shared evoked response, with gaps", s.evoked(20, 40, 4, 3)),
            Case("3 such trials", s.evoked(3, 200, 3, 3)),
            Case("4 trials, each at its own level", s.offset_trials(4, 100, 3)),
            Case("5 short trials, 40 × (30+30)", s.white_trials(5, 40, 30, "pool")),
            Case("5 short trials, less their mean", s.white_trials(5, 40, 30, "residual")),
            Case("groups of 100, and 30 of 5 rows", s.uneven_groups([100] + [5] * 30, 2)),
            Case("white noise at lag 12, less 12 seasons, 60 rows", s.seasons(60, 12, 1)),
            Case("imputed gaps that both sides share, with confounds", s.shared_gaps(200, 5, 0.15)),
            Case(
                "AR(0.5) against itself 10 rows on",
                s.own_future(autoregressive(0.5), 500, 3, 10, True),
            ),
            unrelated("twice-summed noise", walk(sums=2), 200, 3, 3),
            unrelated("flattened smooth fields", s.field(2), 225, 3, 3),
            unrelated("low-pass noise", s.low_pass(0.1), 300, 3, 3),
            unrelated("interpolated noise, linear", s.interpolated(gaussian, 12, 1), 240, 3, 3),
            unrelated("interpolated noise, cubic", s.interpolated(gaussian, 12, 3), 240, 3, 3),
            unrelated("interpolated noise, held", s.interpolated(gaussian, 12, 0), 240, 3, 3),
            unrelated("interpolated walks, cubic", s.interpolated(WALK, 4, 3), 100, 3, 3),
            unrelated("interpolated walks, linear", s.interpolated(WALK, 12, 1), 360, 3, 3),
            unrelated("rare events", s.events(0.03), 300, 3, 3),
            unrelated("rare events", s.events(0.02), 500, 1, 1),
            unrelated("log-normal", s.log_normal(1.5), 100, 3, 3),
            unrelated("independent", gaussian, 15, 2, 2),
        ],
        power=[
            Case("0.6 sin + noise against sin and cos, 20 periods of 12", s.seasonal(0.6, 12, 20)),
            Case("8 sin + noise, likewise", s.seasonal(8, 12, 20)),
            Case("on and off in blocks of 10, 200 × (1+3), effect 0.6", s.on_off(200, 10, 3, 0.6)),
            Case("before and after in 30 subjects, effect 2", s.before_after(30, 3, 2, 2)),
            Case("r = 0.7, 461 × (100+100)", planted(gaussian, 461, 100, 100, (0.7,))),
            Case(
                "AR(0.5) against itself one row on, 200 rows",
                s.own_future(autoregressive(0.5), 200, 1, 1),
            ),
            Case(
                "AR(0.8) against itself 3 rows on, 300 rows",
                s.own_future(autoregressive(0.8), 300, 1, 3),
            ),
            Case("a shared AR(0.9) factor, 300 × (3+3)", s.slow_factor(300, 3, 0.9, 0.5)),
            Case("sorted by class, 150 × (3+3)", s.sorted_classes(150, 3, 1.5)),
            Case(
                "the last of 3 shared factors, 64 × (1000+10)",
                s.factors(64, 1000, 10, 3, 3, 1, **HALF),
                2,
            ),
        ],
        coverage=[
            Case("GARCH, 1,000 × (2+2)", s.correlated(s.garch(0.08, 0.9), 1000, 2, 0.6), 1),
            Case(
                "shared GARCH, 1,000 × (2+2)",
                s.correlated(s.garch(0.08, 0.9, True), 1000, 2, 0.6),
                1,
            ),
            Case(
                "stochastic volatility, 1,000 × (2+2)",
                s.correlated(s.stochastic_volatility(0.97, 0.5), 1000, 2, 0.6),
                1,
            ),
            Case("AR(0.98), 300 × (4+4)", planted(autoregressive(0.98), 300, 4, 4, USUAL)),
            Case("one shared mode, pca=30, 550 × (300+100)", s.mode(550, 300, 100, 0.8, pca=30), 1),
            unrelated("unrelated random walks", WALK, 300, 3, 3),
            Case("independent, 20,000 × (3+3)", planted(gaussian, 20_000, 3, 3, USUAL), 2),
        ],
        held_out=[
            unrelated("independent", gaussian, 60, 10, 10),
            unrelated("AR(0.9)", autoregressive(0.9), 300, 3, 3),
            unrelated("oscillations", s.oscillation(12, 0.995), 200, 8, 8),
            unrelated("oscillations", s.oscillation(12, 0.995), 200, 3, 3),
            unrelated("walks with drift", walk(drift=0.3), 200, 3, 3),
            unrelated("noise on trends", s.trend(10), 200, 3, 3),
            unrelated("groups of 2 to 10", s.clustered, 216, 4, 4),
        ],
    ),
)

UNSEEN = joined(
    with_two_pairs("heavy tails (t, 5 d.f.)", s.student(5), 90, 3, 7, STRONG),
    with_two_pairs("AR(0.7), 2 confounds", autoregressive(0.7), 250, 6, 2, STRONG, c=2),
    with_two_pairs("random walks, 1 confound", WALK, 150, 2, 5, WIDE, c=1),
    with_two_pairs("groups, 4 confounds", s.clustered, 160, 5, 2, STRONG, c=4),
    with_two_pairs("wide, shrinkage 0.8", gaussian, 45, 120, 25, WIDE, shrinkage=0.8),
    with_views("heavy tails (t, 5 d.f.)", s.student(5), 150, [2, 6, 3, 4, 3]),
    with_views("AR(0.6), one map", autoregressive(0.6), 300, [3] * 9, shared_map=True),
    with_sparse("AR(0.7)", autoregressive(0.7), 250, 30, 10, 2),
    Cases(
        false_alarms=[
            Case(
                "views: walks with drift, 120 × 3 views of 2",
                s.many_views(walk(drift=0.5), 120, [2] * 3),
            ),
            Case("sparse: log-normal, 70 × (40+15)", s.sparse(s.log_normal(1), 70, 40, 15, 4)),
            Case("sparse: noise on trends, 150 × (10+16)", s.sparse(s.trend(4), 150, 10, 16, 3)),
            unrelated("lags: y_lags=[-3, 0, 3] of walks", WALK, 250, 3, 1, y_lags=[-3, 0, 3]),
            unrelated("shared stochastic volatility", BURSTS, 300, 8, 2),
            unrelated("shared GARCH", s.garch(0.08, 0.9, shared=True), 2500, 1, 1),
            unrelated(
                "prices with shared GARCH", s.summed(s.garch(0.25, 0.72, shared=True)), 350, 4, 1
            ),
            unrelated(
                "prices with shared volatility",
                s.summed(s.stochastic_volatility(0.8, 1.2, shared=True)),
                150,
                3,
                2,
            ),
            Case("lead and lag of such returns, 400 rows", s.lead_lag(BURSTS, 400, 5)),
            unrelated("oscillations", s.oscillation(7, 0.99), 150, 5, 2),
            unrelated("oscillations", s.oscillation(30, 0.998), 500, 4, 4),
            unrelated("oscillations in noise", s.oscillation(20, 0.99, 1.0), 400, 2, 6),
            unrelated("walks with drift", walk(drift=1), 80, 2, 2),
            unrelated("walks with drift, in noise", walk(drift=0.02, noise=10), 30_000, 1, 3),
            unrelated("noise on trends", s.trend(6), 120, 2, 5),
            unrelated("noise on trends", s.trend(2), 500, 4, 4),
            Case(
                "AR(0.9) against one slow column of 15, 150 rows",
                s.unlike(autoregressive(0.9), s.one_slow(0.98), 150, 2, 15),
            ),
            Case(
                "low-pass noise against walks in noise, 250 rows",
                s.unlike(s.low_pass(0.05), walk(noise=6), 250, 4, 2),
            ),
            unrelated(
                "AR(0.95), within hours",
                autoregressive(0.95),
                480,
                2,
                4,
                within=np.arange(480) % 24,
            ),
            unrelated(
                "AR(0.8), within quarters",
                autoregressive(0.8),
                360,
                5,
                5,
                within=np.arange(360) // 90,
            ),
            unrelated(
                "AR(0.97), in groups of 20 rows",
                autoregressive(0.97),
                500,
                2,
                2,
                groups=np.arange(500) // 20,
            ),
            unrelated('"auto"', gaussian, 50, 18, 14, shrinkage="auto"),
            Case(
                "after 2 shared of 7 factors, 50 × (600+15)",
                s.factors(50, 600, 15, 2, 5, 1.5, shrinkage=0.3),
                2,
            ),
            Case(
                "after 4 shared of 5 factors, 120 × (200+40)",
                s.factors(120, 200, 40, 4, 1, 1, shrinkage=0.9),
                4,
            ),
            Case("9 trials, less a shared evoked response, with gaps", s.evoked(9, 60, 6, 8)),
            Case("6 trials, each at its own level", s.offset_trials(6, 50, 2)),
            Case("4 short trials, less their mean", s.white_trials(4, 60, 25, "residual")),
            Case("groups of 200, 80, and 20 of 10 rows", s.uneven_groups([200, 80] + [10] * 20, 3)),
            Case("white noise at lag 24, less 24 seasons, 144 rows", s.seasons(144, 24, 3)),
            Case("imputed gaps that both sides share, with confounds", s.shared_gaps(120, 8, 0.25)),
            Case(
                "AR(0.7) against itself 25 rows on",
                s.own_future(autoregressive(0.7), 1200, 2, 25, True),
            ),
            unrelated("twice-summed noise", walk(sums=2), 500, 2, 5),
            unrelated("flattened smooth fields", s.field(1.5), 576, 2, 2),
            unrelated("low-pass noise", s.low_pass(0.04), 600, 5, 2),
            unrelated("interpolated noise, quadratic", s.interpolated(gaussian, 7, 2), 170, 4, 2),
            unrelated("interpolated walks, linear", s.interpolated(WALK, 5.5, 1), 150, 2, 4),
            unrelated("interpolated walks, cubic", s.interpolated(WALK, 30, 3), 1000, 2, 2),
            unrelated("rare events", s.events(0.01), 1000, 2, 1),
            unrelated("log-normal", s.log_normal(2), 60, 1, 4),
            unrelated("independent", gaussian, 12, 1, 3),
        ],
        power=[
            Case("0.7 sin + noise against sin and cos, 8 periods of 24", s.seasonal(0.7, 24, 8)),
            Case("2 sin + noise, 30 periods of 7", s.seasonal(2, 7, 30)),
            Case("on and off in blocks of 25, 300 × (1+2), effect 0.5", s.on_off(300, 25, 2, 0.5)),
            Case("before and after in 16 subjects, effect 2", s.before_after(16, 2, 2, 1)),
            Case("r = 0.7, 300 × (80+40)", planted(gaussian, 300, 80, 40, (0.7,))),
            Case(
                "AR(0.6) against itself 2 rows on, 250 rows",
                s.own_future(autoregressive(0.6), 250, 2, 2),
            ),
            Case("a shared AR(0.95) factor, 500 × (2+2)", s.slow_factor(500, 2, 0.95, 0.7)),
            Case("sorted by class, 120 × (4+4)", s.sorted_classes(120, 4, 2)),
            Case(
                "the last of 2 shared factors, 50 × (600+15)",
                s.factors(50, 600, 15, 2, 2, 1.5, shrinkage=0.3),
                1,
            ),
        ],
        coverage=[
            Case("GARCH, 2,000 × (3+3)", s.correlated(s.garch(0.1, 0.85), 2000, 3, 0.4), 1),
            Case(
                "stochastic volatility, 600 × (1+1)",
                s.correlated(s.stochastic_volatility(0.95, 0.6), 600, 1, 0.7),
                1,
            ),
            Case("AR(0.96), 200 × (3+2)", planted(autoregressive(0.96), 200, 3, 2, STRONG)),
            Case("one shared mode, pca=15, 250 × (150+60)", s.mode(250, 150, 60, 0.7, pca=15), 1),
            unrelated("unrelated walks with drift", walk(drift=0.2), 150, 2, 4),
        ],
        held_out=[
            unrelated("oscillations", s.oscillation(25, 0.997), 400, 5, 2),
            unrelated("twice-summed noise", walk(sums=2), 300, 2, 2),
            unrelated("wide, AR(0.8)", autoregressive(0.8), 80, 100, 30),
        ],
    ),
)
