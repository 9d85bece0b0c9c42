"""The package installs into clean environments, and works there.

    python benchmarks/installs.py python3.11 python3.13

It installs what is committed, and runs the demo from elsewhere:

- `url` installs from a git URL, and runs without pymetis.
- `wheel` runs with no folder in which Numba could keep its cache, as in a read-only install.
- `lowest` has exactly the lowest declared version of every library, and also runs the tests that
  use them. It needs the oldest Python, for which those versions have wheels, so it takes the first.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
URL = f"git+{ROOT.as_uri()}"
KINDS = ["url", "wheel", "lowest"]
# Between them, these use every library.
TESTS = ["cli", "compiled", "docs", "eidors", "meshes", "readers", "released", "tables", "workers"]
FOR_TESTS = ["arviz", "hypothesis", "openpyxl", "pytest"]


def run(*words, **options):
    subprocess.run(list(map(str, words)), check=True, stdout=subprocess.DEVNULL, **options)


def forbid_caches(environment):
    """A file in each cache folder's place stops even an administrator from writing there."""
    for folder in [each.parent for each in environment.rglob("eitbayes/**/__init__.py")]:
        if (cache := folder / "__pycache__").is_dir():
            cache.rename(folder / "bytecode")
        cache.touch()
    (environment / "home").touch()
    return dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(environment / "home"))


def lowest_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = project["dependencies"] + project["optional-dependencies"]["dask"]
    return [each.replace(">=", "==", 1) for each in declared]


def try_install(python, kind, wheel, environment):
    programs = environment / ("Scripts" if os.name == "nt" else "bin")
    # A library's warning would reach those who call from Python.
    variables = os.environ | {"PYTHONWARNINGS": "error::UserWarning,ignore::DeprecationWarning"}
    run(python, "-m", "venv", environment)
    install = [programs / "pip", "install", "--no-compile"]
    if kind == "url":
        run(*install, URL)
        run(programs / "pip", "uninstall", "--yes", "pymetis")
    elif kind == "wheel":
        run(*install, wheel)
        variables |= forbid_caches(environment)
    else:
        run(*install, "--only-binary", ":all:", wheel, *lowest_versions(), *FOR_TESTS)
    run(programs / "eitbayes", "demo", cwd=environment, env=variables)
    summary = json.loads((environment / "demo" / "summary.json").read_text("utf-8"))
    assert summary["converged"]
    print(f"{python}, {kind}: the demo finds {len(summary['objects'])} objects", flush=True)
    if kind == "lowest":
        files = [ROOT / "tests" / f"test_{name}.py" for name in TESTS]
        subprocess.run([programs / "pytest", "-q", *files], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pythons", nargs="*", default=[sys.executable])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    arguments = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)  # It would hide what is installed.
    for python in arguments.pythons:
        with tempfile.TemporaryDirectory() as scratch:
            run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, URL)
            for kind in arguments.kinds:
                if kind != "lowest" or python == arguments.pythons[0]:
                    try_install(
                        python, kind, next(Path(scratch).glob("*.whl")), Path(scratch, kind)
                    )


if __name__ == "__main__":
    main()
