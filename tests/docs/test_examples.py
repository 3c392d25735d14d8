"""Runs the manual's `python` and `sh` blocks, but for those after `<!-- not run -->`, on small phantoms."""

import dataclasses
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastseg
from fastseg.batch import executors
from fastseg.cli import build_parser, main
from fastseg.methods import METHODS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("data_specs/*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, code) for skipped, language, code in blocks if not skipped and language in ("python", "sh")]


class Threads(ThreadPoolExecutor):
    close = ThreadPoolExecutor.shutdown


@pytest.fixture(scope="module")
def trained(aam_model, asm_model):
    return {(model.structures, model.settings): model.engine for model in (aam_model, asm_model)}


@pytest.fixture
def quick_training(monkeypatch, trained):
    """Small settings, each model trained once, and a thread for the workers so that they see both."""
    monkeypatch.setattr(executors, "Workers", lambda count: Threads(1))
    for module in (entry.load() for entry in METHODS.values()):

        def train(cases, structures, settings, *, seed, earlier, real=module.train, small=module.SMALL):
            key = tuple(structures), dataclasses.replace(settings, **small, modality="auto")
            if key not in trained:
                trained[key] = real(cases, *key, seed=seed)
            return trained[key]

        monkeypatch.setattr(module, "train", train)


@pytest.mark.usefixtures("quick_training")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "work"))
    namespace = {}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                assert words[0] == "fastseg" and main(words[1:]) == 0, line


@pytest.mark.usefixtures("quick_training")
def test_the_demo_scores_both_methods_and_the_commands_of_its_guide_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "-o", "."]) == 0
    out = capsys.readouterr().out
    dice = dict(re.findall(r"^(\w+) +3 +0 +(\S+)", out, re.MULTILINE))
    assert list(dice) == ["aneurysm", "lumen", "mandible", "brainstem"] and min(map(float, dice.values())) > 0.75
    assert out.endswith("Report: report.html\n") and len(list(Path("report_files").iterdir())) == 6
    assert Path("head.png").is_file() and len(list(Path("head/results").iterdir())) == 3
    commands = re.findall(r"^    fastseg (.*)", Path("README.txt").read_text(), re.MULTILINE)
    assert [main(command.split()) for command in commands] == [0] * 5


def test_the_reference_names_every_option_and_public_name():
    text = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("reference.md", "embedding.md"))
    (commands,) = (action.choices for action in build_parser()._actions if action.choices)
    options = {action.option_strings[0] for c in commands.values() for action in c._actions if action.option_strings}
    names = [*(options - {"-h"}), *commands, *(set(fastseg.__all__) - {"__version__"})]
    assert [name for name in names if name not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
