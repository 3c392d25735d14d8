from collections import Counter

import numpy as np
import pytest
from scipy import stats

from fastseg import InputError
from fastseg.analysis.evaluation.folds import assign_folds, case_groups
from fastseg.analysis.evaluation.paired import paired_tests

NAMES = ["p1_pre", "p1_post", "p2_pre", "p3_pre"]


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_groups_whole_and_are_balanced(seed):
    groups = [str(group) for group in np.random.default_rng(seed).integers(0, 20, 50)]
    folds = assign_folds(groups, 4, seed)
    sizes = Counter(folds)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert sorted(sizes) == [1, 2, 3, 4]
    assert max(sizes.values()) - min(sizes.values()) <= 2
    assert folds == assign_folds(groups, 4, seed) != assign_folds(groups, 4, seed + 1)


def test_leave_one_out_leaves_out_a_whole_group():
    assert sorted(Counter(assign_folds("aabc", "loo", 0)).values()) == [1, 1, 2]


@pytest.mark.parametrize("folds", [1, 4, "many", 2.5])
def test_impossible_folds(folds):
    with pytest.raises(InputError, match="3 groups make from 2 to 3 folds"):
        assign_folds("aabc", folds, 0)


def test_every_way_to_give_groups(tmp_path):
    path = tmp_path / "groups.csv"
    path.write_text("\ufeffCase;Patient;Site\r\np1_pre.nii.gz;P1;x\r\np1_post;p1 ;x\r\np2_pre;p2;x\r\np3_pre;p3;x\r\n")
    expected = ["p1", "p1", "p2", "p3"]
    for groups in (path, str(path), r"p\d+", "(.*)_", expected, dict(zip(NAMES, expected, strict=True))):
        assert case_groups(NAMES, groups) == expected


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("(.*)_pre", "no group is given for p1_post"),
        ("(", "regular expression"),
        ("none.csv", "none.csv"),
        ([1], "1 g"),
    ],
)
def test_bad_groups(groups, message):
    with pytest.raises(InputError, match=message):
        case_groups(NAMES, groups)


def rows(first, second, groups):
    return [
        {"case": case, "structure": "s", "variant": variant, "dice": dice, "group": groups[case]}
        for variant, scores in (("a", first), ("b", second))
        for case, dice in enumerate(scores)
    ]


def test_paired_tests_take_one_pair_from_each_group():
    first, second = np.random.default_rng(0).uniform(0.7, 0.9, (2, 12))
    (result,) = paired_tests(rows(first, second, np.arange(12) // 2), "a", "b")
    means = first.reshape(6, 2).mean(axis=1), second.reshape(6, 2).mean(axis=1)
    expected = stats.ttest_rel(*means)
    assert result["pairs"] == 6
    assert result["p_t_test"] == pytest.approx(expected.pvalue)
    assert (result["ci95_low"], result["ci95_high"]) == pytest.approx(tuple(expected.confidence_interval()))
    assert result["p_wilcoxon"] == pytest.approx(stats.wilcoxon(*means).pvalue)


def test_equal_variants_do_not_differ():
    (result,) = paired_tests(rows([0.8, 0.9], [0.8, 0.9], "xy"), "a", "b")
    assert (result["dice_gain"], result["p_t_test"], result["p_wilcoxon"]) == (0, 1, 1)
