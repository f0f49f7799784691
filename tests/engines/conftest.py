import pytest

from harness.lake import Lake

pytest.register_assert_rewrite("scenarios")


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)
