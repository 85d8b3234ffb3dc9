import os
import signal

# Two test processes share the cores, and no test may reach the network.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
import pytest
from project import Project

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _offline(request, monkeypatch, tmp_path):
    if not request.node.get_closest_marker("real"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no-models"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A project with a finished run in runs/recipe. Tests must leave that run as it is."""
    project = Project(tmp_path_factory.mktemp("finished"))
    project.recipe(models={"linear": {"tuning": {"trials": 5}}, "lightgbm": {}})
    project.atc("run", "recipe.yaml")
    return project
