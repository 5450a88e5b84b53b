"""Quality against time for radcomp and the textbook recipe, and the search's share of the matrix-product rate.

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

import baselines
import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import radcomp as rc
from radcomp.solvers.neuron import plan_for

ON_CPU = jax.default_backend() == "cpu"


def timed(run, repeats=1):
    """The result, the seconds that compiling added to the first call, and the least warm seconds."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = jax.block_until_ready(run())
        seconds.append(time.perf_counter() - start)
    warm = min(seconds[1:] or seconds)
    return result, max(seconds[0] - warm, 0), warm


def contest(x, widths, draws):
    """All methods get the same signs. The slow ones get only the first few, and times are for one draw."""
    signs, rows = np.random.default_rng(0).choice(np.float32([-1, 1]), (draws, len(x))), []

    def enter(family, name, values, compiling, warm):
        rows.append({"family": family, "method": name, "values": values, "compile_s": compiling, "warm_s": warm})

    def search(effort, signs):
        return rc.estimate(rc.FNN(widths), x, signs=signs, effort=effort).values

    for effort in (0.1, 1, 16):
        enter("radcomp", f"radcomp, effort {effort}", *timed(partial(search, effort, signs), 3 if effort <= 1 else 1))
    few, recipe = signs[: 16 if ON_CPU else 256], baselines.textbook(x.shape[1], widths)
    best, compiling, once = timed(partial(recipe, x, few))
    enter("textbook", "textbook", best, compiling, once)
    # Restarts get the time of radcomp's longest search, or four runs if one run already takes longer than that.
    restarts = int(rows[2]["warm_s"] / draws * len(few) / once)
    name = f"textbook, {restarts} starts (equal time)" if restarts > 1 else "textbook, 4 starts (over equal time)"
    more, _, warm = timed(lambda: [recipe(x, few, seed) for seed in range(1, restarts if restarts > 1 else 4)], 0)
    enter("textbook", name, np.max([best, *more], axis=0), compiling, once + warm)
    if importlib.util.find_spec("torch"):
        loop = partial(baselines.torch_loop, importlib.import_module("torch"), x, signs[:4], widths)
        enter("PyTorch loop", "PyTorch loop", *timed(loop))
    known = np.max([np.pad(row["values"], (0, draws - len(row["values"]))) for row in rows], axis=0)
    for row in rows:
        values = row.pop("values")
        row |= {"draws": len(values), "quality": float(values.mean() / known[: len(values)].mean())}
        row["ms_per_draw"] = 1000 * row["warm_s"] / len(values)
    return rows


def rates(draws, n=16384, d=128):
    """GFLOP/s of a large square product, and of a whole estimate counting only the search's two products a step."""
    size, dtype = (2048, jnp.float32) if ON_CPU else (8192, jnp.bfloat16)
    square = jnp.ones((size, size), dtype)
    product = 2 * size**3 / timed(partial(jax.jit(jnp.matmul), square, square), 5)[2] / 1e9
    x, work = rc.synthetic("spherical", n, d), sum(starts * steps for starts, steps in plan_for(n, 1).stages)
    search = 4 * n * d * work * draws / timed(lambda: rc.estimate(rc.FNN((64,)), x, draws=draws).values, 2)[2] / 1e9
    return {"dtype": jnp.dtype(dtype).name, "product_gflops": product, "search_gflops": search}


def draw(rows, title, path):
    axes = Figure(figsize=(6, 3.6), layout="constrained").subplots()
    for family, style in {"radcomp": "C0o-", "textbook": "C1s--", "PyTorch loop": "k^"}.items():
        if points := [(row["ms_per_draw"], 100 * row["quality"]) for row in rows if row["family"] == family]:
            axes.plot(*zip(*points, strict=True), style, label=family)
    axes.set(
        xscale="log", xlabel="warm time for one draw (ms)", ylabel="share of the best value found (%)", title=title
    )
    axes.legend()
    axes.figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build"))
    parser.add_argument("--rows", type=int, default=1024 if ON_CPU else 16384)
    parser.add_argument("--draws", type=int, default=64 if ON_CPU else 4096)
    options = parser.parse_args()
    family = "digits" if options.rows <= 1797 else "spherical"
    title = f"FNN((64, 64, 64)) on {family}, n = {options.rows}, d = 64"
    rows = contest(np.float32(rc.synthetic(family, options.rows, 64)), (64, 64, 64), options.draws)
    rate = rates(options.draws)
    hardware = {"device": jax.devices()[0].device_kind, "devices": jax.device_count(), "cores": os.cpu_count()}
    print(f"{title}; {hardware}")
    print(f"{'method':40}{'draws':>6}{'quality':>9}{'compile s':>11}{'ms a draw':>11}{'÷ radcomp':>11}")
    for row in rows:
        times = f"{row['compile_s']:11.2f}{row['ms_per_draw']:11.2f}{row['ms_per_draw'] / rows[1]['ms_per_draw']:11.1f}"
        print(f"{row['method']:40}{row['draws']:6}{row['quality']:9.2%}{times}")
    share = rate["search_gflops"] / rate["product_gflops"]
    print(f"n = 16384, d = 128: {rate['search_gflops']:.0f} GFLOP/s, {share:.0%} of the {rate['dtype']} product rate")
    versions = {name: metadata.version(name) for name in ("radcomp", "jax", "optax", "numpy")}
    versions |= {"python": platform.python_version(), "platform": platform.platform()}
    options.out.mkdir(parents=True, exist_ok=True)
    record = {"case": title, "versions": versions, "hardware": hardware, "methods": rows, "rates": rate}
    (options.out / "speed.json").write_text(json.dumps(record, indent=1))
    draw(rows, title, options.out / "speed.png")


if __name__ == "__main__":
    main()
