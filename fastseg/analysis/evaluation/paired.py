"""Whether two variants differ, by paired tests on their Dice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fastseg.analysis.evaluation.scoring import Row


def paired_tests(rows: Sequence[Row], first: str, second: str) -> list[Row]:
    """One row a structure, for the first variant's Dice less the second's.

    One patient's scans are not independent, so each group gives one pair: the mean of its cases.
    """
    scored = [row for row in rows if "dice" in row]
    others = {(row["case"], row["structure"]): row["dice"] for row in scored if row["variant"] == second}
    gains: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in scored:
        if row["variant"] == first and (row["case"], row["structure"]) in others:
            gain = row["dice"] - others[row["case"], row["structure"]]
            gains[row["structure"]][row["group" if "group" in row else "case"]].append(gain)
    return [
        {"structure": structure, "comparison": f"{first} less {second}"}
        | _tests(np.array([np.mean(group) for group in groups.values()]))
        for structure, groups in gains.items()
    ]


def _tests(gains: np.ndarray) -> Row:
    from scipy import stats

    mean, count = float(gains.mean()), len(gains)
    row: Row = {"pairs": count, "dice_gain": mean}
    if count < 2:
        return row
    error = float(gains.std(ddof=1) / np.sqrt(count))
    reach = float(stats.t.ppf(0.975, count - 1)) * error
    return row | {
        "ci95_low": mean - reach,
        "ci95_high": mean + reach,
        "p_t_test": float(2 * stats.t.sf(abs(mean) / error, count - 1)) if error else float(mean == 0),
        "p_wilcoxon": float(stats.wilcoxon(gains).pvalue) if gains.any() else 1.0,
    }
