"""Quality against time for the paper's three classes beside the textbook recipe, with shares of the product rate.

Runs on whichever device JAX finds. Prints a table, and writes speed.json and speed.png to --out.
"""

import argparse
import importlib.util
import json
import os
import platform
import time
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import baselines
import jax
import jax.numpy as jnp
import numpy as np
from clock import Clock
from matplotlib.figure import Figure

import radcomp as rc

ON_CPU = jax.default_backend() == "cpu"
CLOCK = Clock()
EFFORTS = (0.1, 1, 16)
TARGETS = 8
WIDTHS = ((10, (8,)), (30, (16,)), (10, (8, 8)), (20, (16, 16)), (48, (32, 32)))


def timed(run, repeats=1):
    """The result, the seconds that compiling added to the first call, and the least warm seconds."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = jax.block_until_ready(run())
        seconds.append(time.perf_counter() - start)
    warm = min(seconds[1:] or seconds)
    return result, max(seconds[0] - warm, 0), warm


class Case(NamedTuple):
    net: object
    x: np.ndarray
    textbook: baselines.Textbook


def flops(est):
    """Of the products with the data in the search of one draw, as its plan gives them."""
    widths = max(entry.widths for entry in est.plan.search)
    steps = sum(np.dot(e.settings["starts"], e.settings["steps"]) for e in est.plan.search if e.widths == widths)
    return int((8 if est.x.ndim == 3 else 4) * est.x.size * widths[0] * steps)


def cases(rows):
    x = np.float32(rc.synthetic("digits" if rows <= 1797 else "spherical", rows, 64))
    tokens = x.reshape(rows, 8, 8) / np.linalg.norm(x.reshape(-1, 8), axis=1).max()
    heads = rc.Projection(rc.FNN((32,)), TARGETS, trunk="shared")
    return {
        "3 ReLU layers": Case(rc.FNN((64,) * 3), x, baselines.layers(64, (64,) * 3)),
        "Transformer": Case(rc.Transformer(32), tokens, baselines.transformer(8, 32)),
        "8 heads on a trunk": Case(heads, x, baselines.layers(64, (32,), TARGETS)),
    }


def by_width(draws=32, rows=500):
    """The textbook recipe's cost grows with the network, and radcomp's does not. These cases were not tuned on."""
    signs, found = np.random.default_rng(0).choice(np.float32([-1, 1]), (draws, rows)), {}
    for d, widths in WIDTHS:
        x, net = np.float32(rc.synthetic("spherical", rows, d, seed=7)), rc.FNN(widths)
        values, _, own = timed(lambda net=net, x=x: rc.estimate(net, x, signs=signs).values, 5)
        theirs, _, textbook = timed(partial(baselines.vmapped(baselines.layers(d, widths)), x, signs))
        best = rc.estimate(net, x, signs=signs, effort=64, check=False).mean
        found[f"d = {d}, widths {widths}"] = {
            "quality": float(values.mean() / best),
            "textbook_quality": float(np.mean(theirs) / best),
            "gain": textbook / own,
        }
    return found


def contest(case, draws):
    """All methods get the same signs. The slow ones get only the first few, and times are for one draw."""
    net, x, rows = case.net, case.x, []
    signs = np.random.default_rng(0).choice(np.float32([-1, 1]), (draws, *net._sign_shape(x)))

    def enter(family, name, values, compiling, warm, flops=None):
        gflops = flops and flops * len(values) / warm / 1e9
        rows.append(
            {
                "family": family,
                "method": name,
                "values": values,
                "compile_s": compiling,
                "warm_s": warm,
                "gflops": gflops,
            }
        )

    def search(effort):
        return rc.estimate(net, x, signs=signs, effort=effort).values

    for effort in EFFORTS:
        result = timed(partial(search, effort), 3 if effort <= 1 else 1)
        enter(
            "radcomp",
            f"radcomp, effort {effort}",
            *result,
            flops(rc.estimate(net, x, draws=1)) if effort == 1 else None,
        )
    few, recipe = signs[: 16 if ON_CPU else 256], baselines.vmapped(case.textbook)
    best, compiling, once = timed(partial(recipe, x, few))
    enter("textbook", "textbook", best, compiling, once, case.textbook.flops(len(x)))
    more, _, warm = timed(lambda: [recipe(x, few, seed) for seed in (1, 2, 3)], 0)
    enter("textbook", "textbook, 4 starts", np.max([best, *more], axis=0), compiling, once + warm)
    if importlib.util.find_spec("torch"):
        loop = partial(baselines.torch_loop, importlib.import_module("torch"), case.textbook, x, signs[:4])
        enter("PyTorch loop", "PyTorch loop", *timed(loop))
    known = np.max([np.pad(row["values"], (0, draws - len(row["values"]))) for row in rows], axis=0)
    for row in rows:
        values = row.pop("values")
        row |= {"draws": len(values), "quality": float(values.mean() / known[: len(values)].mean())}
        row["ms_per_draw"] = 1000 * row["warm_s"] / len(values)
    return rows


def product_rate():
    """GFLOP/s of a large square product."""
    size, dtype = (2048, jnp.float32) if ON_CPU else (8192, jnp.bfloat16)
    square = jnp.ones((size, size), dtype)
    return 2 * size**3 / timed(partial(jax.jit(jnp.matmul), square, square), 5)[2] / 1e9


def on_large_data(draws):
    """For whole estimates on data where the products dominate: milliseconds a draw, and GFLOP/s."""
    x, tokens = rc.synthetic("spherical", 16384, 128), rc.synthetic("spherical", 300, 384, tokens=32)
    found = {}
    for name, net, data, count in (
        ("one ReLU layer, 16384 × 128", rc.FNN((64,)), x, draws),
        ("Transformer, 300 × 32 × 384", rc.Transformer(32), tokens, draws),
        ("the same with hard attention, 8 draws", rc.Transformer(32, qk_bound=200), tokens, 8),
    ):
        est, _, seconds = timed(partial(rc.estimate, net, data, draws=count))
        found[name] = {"ms_per_draw": 1000 * seconds / count, "gflops": flops(est) * count / seconds / 1e9}
    return found


def whole_answers(rows, draws):
    """Warm, with new signs: the seconds for the printed answer, for its search alone, and outside compiled programs."""
    found = {name: (case.net, case.x) for name, case in cases(rows).items()}
    found["3 ReLU layers, 16384 × 128"] = rc.FNN((64,) * 3), rc.synthetic("spherical", 16384, 128)

    def measured(net, x, seed):
        with CLOCK.running() as inside:
            start = time.perf_counter()
            est = rc.estimate(net, x, draws=draws, seed=seed)
            search = time.perf_counter() - start
            str(est)
            whole = time.perf_counter() - start
        return {"whole_s": whole, "search_s": search, "outside_s": whole - inside()}

    return {
        name: min([measured(net, x, seed) for seed in range(3)][1:], key=lambda row: row["whole_s"])
        for name, (net, x) in found.items()
    }


def show(title, rows, rate):
    print(
        f"\n{title:24}{'draws':>6}{'quality':>9}{'compile s':>11}{'ms a draw':>11}{'÷ radcomp':>11}{'of the rate':>13}"
    )
    for row in rows:
        times = f"{row['compile_s']:11.2f}{row['ms_per_draw']:11.2f}{row['ms_per_draw'] / rows[1]['ms_per_draw']:11.1f}"
        share = f"{row['gflops'] / rate:13.0%}" if row["gflops"] else ""
        print(f"{row['method']:24}{row['draws']:6}{row['quality']:9.2%}{times}{share}", flush=True)


def draw(results, path):
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for axes, (title, rows) in zip(figure.subplots(1, len(results), sharey=True), results.items(), strict=True):
        for family, style in {"radcomp": "C0o-", "textbook": "C1s--", "PyTorch loop": "k^"}.items():
            if points := [(row["ms_per_draw"], 100 * row["quality"]) for row in rows if row["family"] == family]:
                axes.plot(*zip(*points, strict=True), style, label=family)
        axes.set(xscale="log", xlabel="warm time for one draw (ms)", title=title)
    figure.axes[0].set_ylabel("share of the best value found (%)")
    figure.axes[0].legend()
    figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build"))
    parser.add_argument("--rows", type=int, default=1024 if ON_CPU else 16384)
    parser.add_argument("--draws", type=int, default=64 if ON_CPU else 4096)
    parser.add_argument("--whole-draws", type=int, default=256 if ON_CPU else 4096)
    options = parser.parse_args()
    jax.jit = CLOCK.timing(jax.jit)
    hardware = {"device": jax.devices()[0].device_kind, "devices": jax.device_count(), "cores": os.cpu_count()}
    rate, results = product_rate(), {}
    print(f"n = {options.rows}; {hardware}; a large matrix product runs at {rate:.0f} GFLOP/s")
    for title, case in cases(options.rows).items():
        results[title] = contest(case, options.draws)
        show(title, results[title], rate)
    narrow = by_width()
    for name, row in narrow.items():
        shares = f"{row['quality']:.2%} of a search at effort 64 (textbook {row['textbook_quality']:.0%})"
        print(f"n = 500, {name}: {shares}, {row['gain']:.0f} times as fast")
    large = on_large_data(options.draws)
    for name, row in large.items():
        print(f"{name}: {row['ms_per_draw']:.1f} ms a draw, {row['gflops'] / rate:.0%} of the rate")
    whole = whole_answers(options.rows, options.whole_draws)
    title = f"whole answers, {options.whole_draws} draws"
    print(f"\n{title:30}{'s':>8}{'in the search':>15}{'outside compiled programs':>28}")
    for name, row in whole.items():
        search, outside = (row[part] / row["whole_s"] for part in ("search_s", "outside_s"))
        print(f"{name:30}{row['whole_s']:8.2f}{search:15.0%}{row['outside_s']:20.2f} s,{outside:5.0%}")
    versions = {name: metadata.version(name) for name in ("radcomp", "jax", "optax", "numpy")}
    versions |= {"python": platform.python_version(), "platform": platform.platform()}
    options.out.mkdir(parents=True, exist_ok=True)
    record = {"versions": versions, "hardware": hardware, "product_gflops": rate, "methods": results, "large": large}
    record |= {"by_width": narrow, "whole": whole}
    (options.out / "speed.json").write_text(json.dumps(record, indent=1))
    draw(results, options.out / "speed.png")


if __name__ == "__main__":
    main()
