"""What a command says when an optional part of atc is not installed."""

import shlex
import subprocess
import sys
from importlib.util import find_spec

from atc.errors import AtcError


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        # With this very interpreter, pip finds atc installed and fetches only what the extra adds.
        join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        command = join([sys.executable, "-m", "pip", "install", f"atc-automl[{extra}]"])
        raise AtcError(f"This needs {' and '.join(missing)}, from the extra `{extra}`. Install it with:\n  {command}")
