"""A chart of the seconds that one scan takes, beside the peers of the same run on the same cores."""

from matplotlib.figure import Figure

COLOURS = {"default": "#1565c0", "paper": "#90b8e6"}
PEERS = {"sliding_unet": "U-Net of nnU-Net's shape", "multi_atlas": "multi-atlas", "reference": "NumPy + pykdtree"}


def _groups(figures):
    """A title, and the latency of each contestant."""
    for name, row in figures.get("aam_speed", {}).items():
        if race := row.get("peers"):
            yield f"AAM, {name}", {key: result["latency_seconds"] for key, result in race.items()}
    if row := figures.get("asm_speed"):
        times = {key: row[key]["seconds"] for key in ("reference", "paper", "default")}
        yield f"ASM, synthetic aneurysm of {' × '.join(map(str, row['voxels']))}", times


def _name(key, seconds):
    """The NumPy ASM does the work of the paper preset, so that is the only one to be compared with it."""
    if key not in PEERS:
        return f"fastseg {key}", f"{seconds[key]:.2g} s"
    ours = "paper" if key == "reference" else "default"
    return PEERS[key], f"{seconds[key]:.3g} s ({seconds[key] / seconds[ours]:.0f}× fastseg {ours})"


def draw_chart(figures, path):
    groups = list(_groups(figures))
    if not groups:
        return
    heights = [len(seconds) for _, seconds in groups]
    figure = Figure(figsize=(8, 0.25 * sum(heights) + 0.4 * len(groups) + 0.5), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    every = [taken for _, seconds in groups for taken in seconds.values()]
    for axes, (title, seconds) in zip(panels, groups, strict=True):
        names, labels = zip(*(_name(key, seconds) for key in seconds), strict=True)
        bars = axes.barh(
            names, list(seconds.values()), color=[COLOURS.get(key, "#9e9e9e") for key in seconds], log=True
        )
        axes.bar_label(bars, labels, padding=4)
        axes.set(xlim=(min(every) / 2, max(every) * (max(every) / min(every)) ** 0.6 * 2))
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"Seconds for one scan in memory ({figures['setting']['machine']})")
    figure.savefig(path, dpi=110)
