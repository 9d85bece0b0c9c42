"""A wheel and a git URL each install into a clean environment, and run the demo from elsewhere.

    python benchmarks/installs.py python3.11 python3.13

It installs what is committed. The wheel's demo runs with no folder in which Numba could keep its
cache, as in a read-only install.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pythons", nargs="*", default=[sys.executable])
    for python in parser.parse_args().pythons:
        with tempfile.TemporaryDirectory() as scratch:
            url = f"git+{ROOT.as_uri()}"
            run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, url)
            for kind, source in {
                "git URL": url,
                "wheel": next(Path(scratch).glob("*.whl")),
            }.items():
                environment = Path(scratch, kind.split()[0])
                programs = environment / ("Scripts" if os.name == "nt" else "bin")
                run(python, "-m", "venv", environment)
                run(programs / "pip", "install", "--no-compile", source)
                variables = forbid_caches(environment) if kind == "wheel" else {}
                run(programs / "eitbayes", "demo", cwd=environment, env=os.environ | variables)
                summary = json.loads((environment / "demo" / "summary.json").read_text())
                assert summary["converged"]
                print(
                    f"{python}, {kind}: the demo finds {len(summary['objects'])} objects",
                    flush=True,
                )


if __name__ == "__main__":
    main()
