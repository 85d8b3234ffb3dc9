"""What `atc plugin new` writes."""

import importlib.util
import keyword
import re
from pathlib import Path

from atc.errors import AtcError
from atc.plugin.discovery import RESERVED, discover

_MODEL = '''import atc


class {title}(atc.SklearnModel):
    """Naive Bayes over character n-grams."""

    name = "{name}"

    class Params(atc.Params):
        alpha: float = atc.tuned(0.5, low=0.01, high=5, log=True, about="Smoothing.")
        longest: int = atc.tuned(3, low=1, high=5, about="Longest n-gram.")

    def pipeline(self):
        # Imported here, scikit-learn does not slow down commands that never train this model.
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.naive_bayes import MultinomialNB
        from sklearn.pipeline import make_pipeline

        ngrams = TfidfVectorizer(analyzer="char", ngram_range=(1, self.params.longest))
        return make_pipeline(ngrams, MultinomialNB(alpha=self.params.alpha))


@atc.hookimpl
def atc_models():
    return [{title}]
'''
_PROJECT = """[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{project}"
version = "0.1.0"
requires-python = ">=3.11"
# atc is not on PyPI, so it is not listed: install this package where atc already is.
dependencies = []

[project.entry-points.atc]
{name} = "atc_{name}"

[tool.hatch.build.targets.wheel]
packages = ["atc_{name}"]
"""
_TEST = """import atc
from atc_{name} import {title}


def test_{name}_keeps_the_contract():
    atc.check_plugin({title})
"""


def write_plugin(name: str, folder: Path, *, package: bool) -> Path:
    name = name.removesuffix(".py").lower().replace("-", "_")
    title = name.title().replace("_", "")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or keyword.iskeyword(title):
        raise AtcError(f'"{name}" cannot name a plugin. Start with a letter, and use letters, digits and _.')
    if name in (*RESERVED, *discover().models) or (package and importlib.util.find_spec(f"atc_{name}")):
        raise AtcError(f'The name "{name}" is taken. Choose another.')
    project = f"atc-{name}".replace("_", "-")
    target = folder / (project if package else f"{name}.py")
    if target.exists():
        raise AtcError(f"{target} already exists. Choose another name.")
    files = {target: _MODEL}
    if package:
        files = {
            target / "pyproject.toml": _PROJECT,
            target / f"atc_{name}" / "__init__.py": _MODEL,
            target / "tests" / f"test_{name}.py": _TEST,
        }
    for path, template in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(template.format(name=name, title=title, project=project), "utf-8")
    return target
