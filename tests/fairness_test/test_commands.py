import io
import json
import subprocess
import sys

import pytest

from evenhand.cli.choose import draw
from evenhand.cli.main import main
from support.shared import ROOT


@pytest.fixture
def command(compas):
    flags = [f"--{name}={value}" for name, value in compas.items() if name != "data"]
    return ["test", str(compas["data"]), *flags, "--metric=sp"]


def test_a_test_loads_no_heavy_library(command):
    code = (
        "import sys; from evenhand.cli.main import main; main(sys.argv[1:]); "
        "heavy = 'prefect great_expectations sklearn matplotlib scipy.stats scipy.optimize'; "
        "print(sorted(set(heavy.split()) & set(sys.modules)))"
    )
    run = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True)
    assert "1.3203" in run.stdout
    assert run.stdout.endswith("\n[]\n")


def test_json_is_one_line_beside_a_saved_plot(command, capsys, tmp_path):
    image = tmp_path / "plot.svg"
    flags = ["--json", "--prior", "--alternative=greater", "--plot", "posterior", str(image)]
    assert main([*command, *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["n"], result["prior"], result["parity"]["Female"]["ub"]) == (6172, 1, "Infinity")
    assert result["confusion_matrix"]["Female"]["no"] == {"yes": 106, "no": 656}
    assert "<svg" in image.read_text()


@pytest.mark.parametrize("image", ["data.csv", "absent/plot.png"])
def test_a_plot_that_cannot_be_saved_is_refused(command, tmp_path, image):
    assert main([*command, "--plot", "estimates", str(tmp_path / image)]) == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("answers", "metric"),
    [
        ("no", "pp"),
        ("yes correct-decisions false-positives everything-else", "prp"),
        ("yes correct-decisions false-negatives everything-else", "tprp"),
        ("yes correct-decisions false-positives well-defined", "sp"),
        ("yes correct-decisions false-negatives well-defined", "npvp"),
        ("yes correct-decisions neither well-defined", "ap"),
        ("yes errors false-positives", "fprp"),
        ("yes errors false-negatives", "fnrp"),
        ("yes errors neither", "eo"),
    ],
)
def test_flags_walk_the_tree(capsys, answers, metric):
    given = zip(["labels", "focus", "costlier", "negatives"], answers.split(), strict=False)
    assert main(["choose", "--json", *(f"--{key}={answer}" for key, answer in given)]) == 0
    assert json.loads(capsys.readouterr().out)["metric"] == metric


def test_questions_take_numbers_or_words_and_ask_again(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("maybe\n2\nFalse negatives\n"))
    assert main(["choose", "--labels=yes"]) == 0
    assert capsys.readouterr().out.startswith("fnrp")


def test_without_an_answer_the_flag_is_named(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert main(["choose", "--labels=yes"]) == 2
    assert "--focus" in capsys.readouterr().err


def test_the_manual_draws_the_same_tree():
    assert "\n".join(draw()) in (ROOT / "docs/parity-test.md").read_text(encoding="utf-8")
