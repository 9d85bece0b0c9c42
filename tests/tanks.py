"""Rigs and phantoms that the tests share."""

import tomllib

import numpy as np
from typer.testing import CliRunner

from eitbayes.cli.main import app

# Most tests are not about the choice of prior, which test_auto.py covers, and one prior is quicker.
SETUP_TEXT = """
[prior]
kind = "smooth"

[body]
shape = "disc"
radius = 0.1
depth = 0.05

[electrodes]
count = 16
width = 0.015
first_angle = 90
direction = "clockwise"

[protocol]
drive = "adjacent"
measure = "adjacent"
current = 0.001
"""
SETUP = tomllib.loads(SETUP_TEXT)
PLAIN_SETUP = {name: table for name, table in SETUP.items() if name != "prior"}
OBJECTS = [("conductive", (-0.04, 0.035)), ("resistive", (0.045, -0.02))]
PHANTOM = {
    "background": 0.5,
    "shapes": [
        {"shape": "circle", "centre": OBJECTS[0][1], "radius": 0.02, "conductivity": 2.5},
        {"shape": "circle", "centre": OBJECTS[1][1], "radius": 0.022, "conductivity": 0.1},
    ],
}


def changed(setup=SETUP, **tables):
    """A set-up with some keys replaced."""
    return {name: setup.get(name, {}) | tables.get(name, {}) for name in setup | tables}


def assert_objects(found, expected, within):
    """The same objects, one to one, each of the right kind and in the right place."""
    assert sorted(each["kind"] for each in found) == sorted(kind for kind, _ in expected)
    for kind, centre in expected:
        same_kind = np.array([each["centre"] for each in found if each["kind"] == kind])
        assert np.linalg.norm(same_kind - centre, axis=1).min() < within


def cli(command):
    """Run a command line, given without the program's name."""
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)
