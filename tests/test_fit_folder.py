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
