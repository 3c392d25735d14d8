"""The README's chart: seconds for a scan, beside the peer of the same run."""

from matplotlib.figure import Figure

COLOURS = {"default": "#1565c0", "paper": "#90b8e6", "peer": "#9e9e9e"}


def _groups(figures):
    """A title, the peer's name and the seconds of each contestant."""
    for name, row in figures.get("aam_speed", {}).items():
        if batch := row.get("batch"):
            times = {"peer": batch.get("peer_seconds"), **{key: batch[key]["seconds"] for key in ("paper", "default")}}
            yield f"AAM, {name}: file to file, in a batch", "multi-atlas", times
    if row := figures.get("asm_speed"):
        times = {"peer": row["reference"]["seconds"], **{key: row[key]["seconds"] for key in ("paper", "default")}}
        yield f"ASM, synthetic aneurysm of {' × '.join(map(str, row['voxels']))}: in memory", "NumPy + pykdtree", times


def draw_chart(figures, path):
    groups = list(_groups(figures))
    if not groups:
        return
    figure = Figure(figsize=(7.5, 1.3 * len(groups) + 0.4), layout="constrained")
    for axes, (title, peer, times) in zip(
        figure.subplots(len(groups), sharex=True, squeeze=False)[:, 0], groups, strict=True
    ):
        shown = {key: taken for key, taken in times.items() if taken}
        names = [peer if key == "peer" else f"fastseg {key}" for key in shown]
        bars = axes.barh(names, list(shown.values()), color=[COLOURS[key] for key in shown], log=True)
        ratios = [
            f"  ({times['peer'] / t:.0f}× faster)" if key != "peer" and times["peer"] else ""
            for key, t in shown.items()
        ]
        axes.bar_label(bars, [f"{t:.2g} s{ratio}" for t, ratio in zip(shown.values(), ratios, strict=True)], padding=4)
        axes.set(xlim=(0.005, 30))
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"Seconds a scan ({figures['setting']['machine']})")
    figure.savefig(path, dpi=110)
