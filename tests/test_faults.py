"""What machines do to a run. tests/test_promises.py has the faults of plugins, and two runs on one folder."""

import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from project import TRAPPED, has_ended, private_mount, same_results, wait_for

import atc
from atc.run import forks

pytestmark = pytest.mark.skipif(not forks.AVAILABLE, reason="needs Linux")
ATC = (sys.executable, "-P", "-m", "atc")
READING = """
    class Params(atc.Params):
        smoothing: float = 1.0
        words: atc.File = ""

    def fit(self, texts, labels, dev):
        assert Path(self.params.words).read_text() == "words"
        self.learn(texts, labels)
"""
WAITING = """
    def fit(self, texts, labels, dev):
        if not Path("an hour later").exists():
            Path(f"hanging {os.getpid()}").touch()
            while not Path("an hour later").exists():
                time.sleep(0.01)
            time.sleep(0.6)
        self.learn(texts, labels)
"""
# Its third fit is the sample that prices it. There the worker's clock jumps too.
WAITING_WHILE_TIMED = """
    fits = []

    def fit(self, texts, labels, dev):
        self.fits.append(None)
        if len(self.fits) == 3 and not Path("an hour later").exists():
            self.wait(texts, labels, dev)
            time.perf_counter = lambda real=time.perf_counter: real() + 3600
        self.learn(texts, labels)
""" + WAITING.replace("def fit", "def wait")
LATER = """
import os, time
monotonic = time.monotonic
time.monotonic = lambda: monotonic() + 3600 * os.path.exists("an hour later")
import atc.__main__
"""


def halve(file):
    os.truncate(file, file.stat().st_size // 2)


@pytest.fixture
def copied(finished, project):
    """A project with a copy of the finished run."""
    shutil.copytree(finished.path, project.path, dirs_exist_ok=True)
    return project


def test_runs_killed_at_random_moments_resume_to_the_uninterrupted_result(project):
    kills = runpy.run_path(str(Path(__file__).parent.parent / "benchmarks/kills.py"))
    project.recipe(plugins=["logged.py"], models=["prior", "linear"], tuning={"trials": 2, "folds": 1})
    (project / "logged.py").write_text(kills["PLUGIN"])
    outcomes = list(kills["kill_and_resume"](project.path, project.background, seeds=(1, 4)))
    assert [outcome.faults for outcome in outcomes] == [[]] * 2


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_no_process_outlives_a_run(project, how):
    project.plugin("trapped", TRAPPED)
    project.recipe(plugins=["trapped.py"], models=["trapped"])
    (project / "trap").touch()
    run = subprocess.Popen([*ATC, "run", "recipe.yaml"], cwd=project.path, process_group=0)
    hanging = project.hanging()
    family = [child.pid for child in psutil.Process(run.pid).children(recursive=True)]
    assert set(hanging) < set(family)
    if how == "ctrl-c":
        os.killpg(run.pid, signal.SIGINT)
    else:
        run.kill()
    assert run.wait(60) == (130 if how == "ctrl-c" else -signal.SIGKILL)
    wait_for(lambda: all(map(has_ended, family)))


@pytest.mark.parametrize(
    ("body", "limit"),
    [(WAITING, {"job_timeout": "60s"}), (WAITING_WHILE_TIMED, {"time_budget": "10m", "budget_order": "listed"})],
    ids=["timeout", "budget"],
)
def test_ctrl_z_suspends_the_jobs_and_their_limits_until_fg(project, body, limit):
    project.plugin("waiting", body)
    project.recipe(plugins=["waiting.py"], models=["naive_bayes", "waiting"], **limit)
    (project / "later.py").write_text(LATER)
    command = [sys.executable, "later.py", "run", "recipe.yaml", "--workers", "1"]
    run = subprocess.Popen(command, cwd=project.path, process_group=0)
    try:
        [worker] = map(psutil.Process, project.hanging())
        os.killpg(run.pid, signal.SIGTSTP)
        wait_for(lambda: {worker.status(), psutil.Process(run.pid).status()} == {psutil.STATUS_STOPPED})
        (project / "an hour later").touch()
        os.killpg(run.pid, signal.SIGCONT)
        assert run.wait(60) == 0
    finally:
        run.kill()
    assert project.board("runs/recipe")["waiting"]["oof"] > 0


def test_without_forks_workers_give_the_same_result_and_a_crash_is_its_own(project, monkeypatch):
    project.plugin("exiting", "    def fit(self, texts, labels, dev):\n        os._exit(3)")
    settings = {"text": "line", "label": "funny", "models": "naive_bayes", "workers": 1, "verbose": False}
    project.atc("fit", "train.csv", "--text", "line", "--label", "funny", "--models", "naive_bayes", "--out", "forked")
    monkeypatch.setattr(forks, "AVAILABLE", False)
    with pytest.warns(UserWarning, match="exiting failed.*exit status 3"):
        atc.fit(project / "train.csv", out=project / "spawned", plugins=project / "exiting.py", **settings)
    assert (project.results("forked").oof.proba["stack"] == project.results("spawned").oof.proba["stack"]).all()


def test_a_job_that_runs_out_of_memory_or_is_killed_for_it_fails_alone_and_a_rerun_finishes(project):
    faults = {"killed": "os.kill(os.getpid(), signal.SIGKILL)", "refused": "np.ones(1 << 58)"}
    for name, fault in faults.items():
        body = f"        if self.seed == 3 and Path('tight').exists():\n            {fault}\n"
        project.plugin(name, f"    def fit(self, texts, labels, dev):\n{body}        self.learn(texts, labels)")
    project.recipe(plugins=["killed.py", "refused.py"], models=[*faults, "linear"])
    (project / "tight").touch()
    project.atc("run", "recipe.yaml", "--workers", "1", status=1)
    board, done = project.board(), project.fits()
    assert "lack of memory" in board["killed"]["cause"]
    assert ("MemoryError" in board["refused"]["cause"], board["linear"]["status"]) == (True, "ok")
    (project / "tight").unlink()
    project.atc("run", "recipe.yaml")
    assert len(done) == 7
    assert done.items() < project.fits().items()


def test_a_disk_that_fills_up_is_a_clear_error_and_the_run_resumes_with_more_room(project):
    ballast = "        self.learn(texts, labels)\n        self.ballast = np.ones(40_000)"
    project.plugin("large", f"    def fit(self, texts, labels, dev):\n{ballast}")
    project.recipe(plugins=["large.py"], models=["large"])
    (project / "small").mkdir()
    script = '"$@" run recipe.yaml --out small/run --workers 1; status=$?; cp -a small/run moved; exit $status'
    command = [*private_mount(project / "small", "1m"), "sh", "-c", script, "sh", *ATC]
    full = subprocess.run(command, cwd=project.path, capture_output=True, text=True)
    assert (full.returncode, "No space left on device. Free some" in full.stderr) == (2, True), full.stderr
    assert not list((project / "moved").rglob(".partial-*"))
    done = project.fits("moved")
    project.atc("run", "recipe.yaml", "--out", "moved")
    assert done
    assert done.items() < project.fits("moved").items()


def test_truncated_files_are_made_again_and_nothing_else_is(copied, finished):
    run = copied / "runs/recipe"
    fit = next(run.glob("fits/lightgbm-*"))
    for pattern in (f"fits/{fit.name}/*/state.json", "cache/*/*.npy", "data/*/corpus.*", "tests/*/*.npy", "tuning/*"):
        for file in run.glob(pattern):
            halve(file)
    assert "is damaged" in copied.refusal("predict", run, "test.csv", "--model", "lightgbm")
    assert re.search(r"data/\w+ is damaged", copied.refusal("audit", run))
    halve(next(run.glob("results/*/*.npy")))
    assert re.search(r"results/\w+ is damaged", copied.refusal("probabilities", run))
    before = copied.fits()
    assert "Damaged, and so made again" in copied.atc("run", "recipe.yaml").stderr
    assert [name for name, _ in copied.fits().items() - before.items()] == [fit.name]
    assert same_results(finished.results(), copied.results())


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("cache/*.json", ("export", "-o", "bundle", "--distill")),
        ("results/*/*.npy", ("probabilities",)),
        ("results/*/state.json", ("probabilities",)),
        ("data/*/corpus.json", ("audit",)),
    ],
)
def test_damage_that_no_list_of_sizes_shows_is_named_and_its_remedy_works(copied, finished, pattern, command):
    run = copied / "runs/recipe"
    for sizes in run.glob("*/*/.sizes.json"):
        sizes.unlink()
    for file in run.glob(pattern):
        halve(file)
    damaged = Path(re.search(r"(\S+) is damaged", copied.refusal(command[0], run, *command[1:]))[1])
    assert file.is_relative_to(damaged)
    (shutil.rmtree if damaged.is_dir() else os.unlink)(damaged)
    copied.atc("run", "recipe.yaml")
    copied.atc(command[0], run, *command[1:])
    assert same_results(finished.results(), copied.results())


@pytest.mark.parametrize("fault", ["is damaged", "no fitted Topics"])
def test_fits_that_stand_on_a_truncated_or_deleted_feature_are_made_again_with_it(copied, finished, fault):
    run, before = copied / "runs/recipe", copied.fits()
    if fault == "is damaged":
        halve(next(run.glob("features/Topics-*/*.npy")))
    else:
        for folder in run.glob("features/Topics-*"):
            shutil.rmtree(folder)
    assert fault in copied.refusal("predict", run, "test.csv", "--model", "lightgbm")
    assert "made again: features/Topics-" in copied.atc("run", "recipe.yaml").stderr
    assert {name.partition("-")[0] for name, _ in copied.fits().items() - before.items()} == {"lightgbm"}
    assert same_results(finished.results(), copied.results())


def test_tables_edited_between_runs_give_what_a_new_run_gives(project):
    project.recipe()
    project.atc("run", "recipe.yaml")
    for name, rows in (("test.csv", project.test), ("train.csv", project.train)):
        before, times = project.results(), (project / name).stat()
        # Neither its size nor its time gives the edit away.
        project.table(name, [[*row[:4], row[4].replace("red", "old"), row[5]] for row in rows])
        os.utime(project / name, ns=(times.st_atime_ns, times.st_mtime_ns))
        project.atc("run", "recipe.yaml")
        project.atc("run", "recipe.yaml", "--out", f"new-{name}")
        assert same_results(project.results(f"new-{name}"), project.results())
        assert not same_results(before, project.results())


def test_a_read_only_run_predicts_and_refuses_to_train(copied):
    # Root writes everywhere, unless it gives up that power.
    user = ["setpriv", "--bounding-set", "-dac_override", "--inh-caps", "-dac_override"] * (os.getuid() == 0)
    subprocess.run(["chmod", "-R", "a-w", copied / "runs"], check=True)
    try:
        trained, predicted = (
            subprocess.run([*user, *ATC, *command], cwd=copied.path, capture_output=True, text=True)
            for command in (("run", "recipe.yaml"), ("predict", "runs/recipe", "test.csv", "--model", "linear"))
        )
    finally:
        subprocess.run(["chmod", "-R", "u+w", copied / "runs"], check=True)
    assert (trained.returncode, "Traceback" in trained.stderr) == (2, False)
    assert "runs/recipe/atc-run.txt: Permission denied." in trained.stderr
    assert len(predicted.stdout.splitlines()) == len(copied.test) + 1, predicted.stderr


def test_a_file_that_is_renamed_between_runs_is_kept_under_its_new_name(project):
    project.plugin("reading", READING)
    (project / "a.txt").write_text("words")
    for name in ("a.txt", "b.txt"):
        (project / "a.txt").rename(project / name)
        project.recipe(plugins=["reading.py"], models={"reading": {"params": {"words": name}}})
        project.atc("run", "recipe.yaml")
