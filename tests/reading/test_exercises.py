"""Exercises pasted from books come out as they stand."""

import json

import numpy as np
import pytest
from exercises import EXERCISES

from chainrule.cli.main import main


def difference_quotient(function, values, name):
    values = {key: np.array(value, dtype=float) for key, value in values.items()}
    slope = np.zeros(values[name].shape)
    for place in np.ndindex(slope.shape):
        step = np.zeros(slope.shape)
        step[place] = 1e-6
        up, down = (function(**values | {name: values[name] + shift}) for shift in (step, -step))
        slope[place] = (up - down) / 2e-6
    return slope


@pytest.mark.parametrize("exercise", EXERCISES, ids=lambda exercise: exercise.name)
def test_comes_out_as_pasted(exercise, capsys):
    point = [word for name, value in exercise.values.items() for word in ("--at", f"{name}={value}")]
    status = main([*exercise.words, *point, "--json"])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    expected = exercise.expected
    if exercise.function:
        expected = difference_quotient(exercise.function, exercise.values, *exercise.by)
    found = json.loads(printed.out)["value"]
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)
