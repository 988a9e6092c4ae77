import pytest

pytest.register_assert_rewrite("driver", "program")

from program import Program  # noqa: E402


@pytest.fixture
def trainfare(tmp_path):
    return Program(tmp_path)
