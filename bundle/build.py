"""Packs the Claude Desktop bundle. It needs only Python.

python bundle/build.py [OUT]     by default, dist/quackd-mcp.mcpb
"""

import json
import sys
import tomllib
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

ROOT = Path(__file__).absolute().parents[1]
MANIFEST = ROOT / "bundle" / "manifest.json"
# Nobody can add an extra to an installed bundle, so it has the light ones.
EXTRAS = ("camera", "rosbridge", "zmq")


def requirements() -> str:
    """A pyproject.toml of dependencies alone: given ours, uv would resolve every extra, PyTorch included.

    Only this file names a Python. Desktop would check `runtimes` in the manifest against the system's, not uv's.
    """
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needs = project["dependencies"] + [need for extra in EXTRAS for need in project["optional-dependencies"][extra]]
    fields = {"name": project["name"], "version": json.loads(MANIFEST.read_bytes())["version"]}
    fields |= {"requires-python": project["requires-python"], "dependencies": needs}
    return "[project]\n" + "".join(f"{name} = {json.dumps(value, indent=4)}\n" for name, value in fields.items())


def build(out: Path) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    with ZipFile(out, "w", ZIP_DEFLATED) as bundle:
        bundle.write(MANIFEST, MANIFEST.name)
        bundle.write(ROOT / "LICENSE", "LICENSE")
        bundle.writestr("pyproject.toml", requirements())
        for path in sorted(path for folder in ("quackd_mcp", "pilot", "ducks") for path in (ROOT / folder).rglob("*")):
            inside = path.relative_to(ROOT)
            if path.is_file() and not any(part == "__pycache__" or part.startswith(".") for part in inside.parts):
                bundle.write(path, inside)


if __name__ == "__main__":
    build(target := Path(sys.argv[1]) if sys.argv[1:] else ROOT / "dist" / "quackd-mcp.mcpb")
    print(target)
