import pytest
from project import Project

from atc.auto.fitting import Fitting, Request
from atc.errors import AtcError
from atc.report.progress import Progress
from atc.run.folder import RunFolder
from atc.run.runner import Options


def test_a_fit_that_died_before_writing_its_recipe_keeps_its_folder(tmp_path):
    request = Request(Project(tmp_path) / "train.csv", columns={"text": ["line"], "label": ["funny"]})
    with RunFolder(out := tmp_path / "run").claim():
        pass
    assert Fitting(request, out, Options(), Progress(quiet=True)).folder.path == out
    (out / "data").mkdir()
    with pytest.raises(AtcError, match="another table"):
        Fitting(request, out, Options(), Progress(quiet=True))


def test_a_row_too_short_for_an_inferred_column_is_refused(tmp_path):
    rows = [f"this is text number {n},{'ab'[n % 2]}" for n in range(20)]
    (tmp_path / "t.csv").write_text("\n".join(["text,label", *rows, "cut off here"]))
    with pytest.raises(AtcError, match="line 22: this row has 1 cells"):
        Fitting(Request(tmp_path / "t.csv"), tmp_path / "run", Options(), Progress(quiet=True)).run()
