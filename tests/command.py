import contextlib
import io
import os
import sys
from unittest import mock

import pytest

from atc.cli import main


def atc(project, *arguments, status=0):
    """The command line in this process, which saves importing it again."""
    out, errors = io.StringIO(), io.StringIO()
    with (
        contextlib.chdir(project.path),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(errors),
        mock.patch.object(sys, "argv", ["atc", *map(str, arguments)]),
        mock.patch.dict(os.environ, COLUMNS="80"),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    assert ending.value.code == status, errors.getvalue()
    return errors.getvalue() if status else out.getvalue()
