import pytest


@pytest.fixture
def write_table(tmp_path):
    """Return a function that writes `text` without its indentation, and returns the path."""

    def write_file(text, file_name="table.csv", encoding="utf-8"):
        path = tmp_path / file_name
        path.parent.mkdir(exist_ok=True)
        lines = [line.lstrip(" ") for line in text.lstrip("\n").split("\n")]
        path.write_bytes("\n".join(lines).encode(encoding))
        return path

    return write_file
