import shutil

import pytest

pytest.register_assert_rewrite("reader")

import sample  # noqa: E402
from reader import Reader  # noqa: E402


@pytest.fixture(scope="session")
def pristine(tmp_path_factory):
    """The sample lake's place, and a copy to restore there, since tables record their place."""
    folder = tmp_path_factory.mktemp("manual")
    sample.fill(Reader(folder / "used"))
    return folder / "used", shutil.copytree(folder / "used", folder / "kept")


@pytest.fixture
def reader(pristine, monkeypatch):
    used, kept = pristine
    shutil.rmtree(used)
    with Reader(shutil.copytree(kept, used)) as reader:
        monkeypatch.chdir(reader.work)
        monkeypatch.setenv("AMORO_CONFIG", str(reader.config))
        yield reader
