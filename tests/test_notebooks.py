"""Execute the tutorials, whose assertions compare the textbook steps with the API and the text."""

from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "examples" / "notebooks"


@pytest.mark.parametrize(
    "path", sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb")), ids=lambda path: path.stem
)
def test_notebook_executes_and_renders_chart(path):
    notebook = nbformat.read(path, 4)
    if any("import pymc" in cell.source for cell in notebook.cells):
        pytest.importorskip("pymc")
    nbclient.NotebookClient(
        notebook, resources={"metadata": {"path": NOTEBOOK_DIRECTORY}}
    ).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("application/vnd.plotly.v1+json" in output.get("data", ()) for output in outputs)
