"""Execute the notebooks, each in an empty folder. The exit status is 1 if any of them fails.

python notebooks/run.py [--refresh] [NOTEBOOK ...]
"""

import argparse
import base64
import io
import os
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from PIL import Image

FOLDER = Path(__file__).resolve().parent
SECONDS = 900  # for one cell


def execute(path):
    notebook = nbformat.read(path, as_version=4)
    # Without MPLBACKEND the kernel shows pictures inline.
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, timeout=SECONDS, record_timing=False)
        client.coalesce_streams = True
        client.km = client.create_kernel_manager()
        if os.name == "posix":  # local sockets, so that the kernel opens no port
            client.km.transport, client.km.ip = "ipc", os.path.join(folder, ".kernel")
        client.execute(cwd=folder, env=environment, cleanup_kc=True)
    return notebook


def tidy(notebook):
    """Leave out what tells of this machine, and store pictures in 256 colours."""
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        for output in list(cell.get("outputs", [])):
            if output.get("name") == "stderr":
                print(f"not stored: {output.text}", file=sys.stderr)
                cell.outputs.remove(output)
            elif "image/png" in output.get("data", {}):
                picture = Image.open(io.BytesIO(base64.b64decode(output.data["image/png"])))
                small = picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
                small.save(packed := io.BytesIO(), "PNG", optimize=True)
                output.data["image/png"] = base64.b64encode(packed.getvalue()).decode()
    return notebook


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("notebooks", nargs="*", type=Path, help="all of them if left out")
    parser.add_argument("--refresh", action="store_true", help="store the new outputs")
    options, failed = parser.parse_args(), False
    for path in options.notebooks or sorted(FOLDER.glob("*.ipynb")):
        start = time.perf_counter()
        try:
            notebook = execute(path)
        except CellExecutionError as error:
            print(f"{path.name}: FAILED\n{error}", flush=True)
            failed = True
            continue
        if options.refresh:
            nbformat.write(tidy(notebook), path)
        print(f"{path.name}: passed in {time.perf_counter() - start:.0f} s", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
