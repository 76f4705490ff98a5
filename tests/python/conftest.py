import importlib
import sys

import pytest
from releasing import Release


@pytest.fixture(scope="session")
def installed(build, tmp_path_factory):
    """The folder into which pip has put the wheel."""
    return Release(build, tmp_path_factory).unpacked("wheel")


@pytest.fixture(scope="session")
def package(installed):
    sys.path.insert(0, str(installed))
    return importlib.import_module("nibble")


@pytest.fixture(scope="session")
def caller(package, tool_caller):
    with package.Model(tool_caller) as model:
        yield model


@pytest.fixture(autouse=True)
def validated(capfd):
    yield
    assert "Validation" not in "".join(capfd.readouterr())
