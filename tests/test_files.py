"""Files that are damaged, foreign or made to do harm, and writes that fail."""

import copy
import dataclasses
import functools
import hashlib
import json
import os
import pickle
import stat
import time

import numpy as np
import pytest

import pinn
from pinn import ProblemError, nn
from pinn.output.files import container
from tests.test_saving import untrained


@pytest.fixture(scope="module")
def solution():
    network = nn.MLP(2, 1, activation=lambda z: z * z)
    domain = pinn.Polygon([(0, 0), (1, 0), (0, 1)]) - pinn.Ball(x=0, y=0, radius=0.1)
    return untrained(network, domain, parameters={"k": pinn.Unknown(1.0)})


@pytest.fixture
def path(tmp_path, solution):
    solution.save(tmp_path / "saved.pinn")
    return tmp_path / "saved.pinn"


def forge(path, text, data=b"", version=1, lengths=None):
    """A file with a correct checksum."""
    magic, lengths = container.MAGIC["solution"], lengths or (len(text), len(data))
    body = container.HEADER.pack(magic, version, *lengths) + text + data
    path.write_bytes(body + hashlib.sha256(body).digest())


def refusal(path):
    begun = time.process_time()
    with pytest.raises(ProblemError) as caught:
        pinn.load(path)
    assert time.process_time() - begun < 5 and path.name in str(caught.value)
    return str(caught.value)


def nodes(tree):
    """Each container of a JSON tree, with each of its keys."""
    if isinstance(tree, dict | list):
        for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from nodes(tree[key])


def tagged(tree, tag):
    return next(node for node, key in nodes(tree) if key == "$" and node[key] == tag)


def test_every_truncation_and_every_changed_byte_is_noticed(path):
    whole = path.read_bytes()
    for place in [*range(1, 40), *range(40, len(whole), 29), len(whole) - 1]:
        path.write_bytes(whole[:place])
        assert "truncated" in refusal(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert "checksum" in refusal(path) or place < container.HEADER.size


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda whole: b"", "empty"),
        (lambda whole: whole + b"\n", "runs past its end"),
        (lambda whole: whole.replace(b"\r\n", b"\n"), "converted as text"),
        (lambda whole: pickle.dumps({"u": 1}), "not a solution that pinn wrote"),
        (lambda whole: whole.replace(b"SOL", b"CKP"), "checksum"),
    ],
)
def test_the_cause_is_named(path, change, message):
    path.write_bytes(change(path.read_bytes()))
    assert message in refusal(path)


def test_what_is_no_file_is_refused(tmp_path):
    assert "not a plain file" in refusal(tmp_path)
    assert "No such file" in refusal(tmp_path / "missing.pinn")
    with pytest.raises(ProblemError, match="not a path"):
        pinn.load(3)


def test_a_newer_file_asks_for_an_upgrade(path):
    forge(path, b"{}", version=container.FORMAT + 1)
    assert f"has format {container.FORMAT + 1}" in refusal(path) and "Upgrade" in refusal(path)
    forge(path, b'{"$": "os.system", "command": "true"}')
    assert "'os.system', which this version of pinn does not know" in refusal(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"[" * 10**6 + b"]" * 10**6, "nested"),
        (b"[" * 300 + b"]" * 300, "nested more than"),
        (b"[" + b"0," * 2 * 10**6 + b"0]", "more than 1,000,000 values"),
        (b'{"$": "array", "dtype": "float64", "shape": [1000, 1000]}', "does not fit"),
        (b'{"$": "array", "dtype": "float64", "shape": [0, 1000000000000]}', "too large"),
        (b'{"$": "array", "dtype": "float64", "shape": [1000000000, 0]}', "too large"),
        (b'{"$": "array", "dtype": "float64", "shape": ["a", 1000000000000]}', "not the shape"),
        (b'{"$": "array", "dtype": "object", "shape": []}', "object"),
        (b"9" * 10**6, "not JSON"),
    ],
    ids=lambda value: value[:12].decode() if isinstance(value, bytes) else "",
)
def test_small_files_cannot_ask_for_much(path, text, message):
    forge(path, text, bytes(8))
    assert message in refusal(path)


def test_declared_lengths_are_not_believed(path):
    forge(path, b"{}", lengths=(2, 2**60))
    assert "too large" in refusal(path)


@pytest.mark.parametrize(
    ("tag", "part", "value", "message"),
    [
        ("field", "shape", [10**6, 10**6], "more than 65,536 components"),
        ("field", "shape", [2], "does not fit its problem"),
        ("formula", "steps", [["eval", [0], []]], "'eval'"),
        ("formula", "steps", [["neg", [5], []]], "before it is computed"),
        ("formula", "steps", [["broadcast_in_dim", [0], [[2**40], [0]]]] * 2, "would compute"),
    ],
)
def test_parts_are_checked(path, tag, part, value, message):
    tree, data = container.read(path, "solution")
    tagged(tree, tag)[part] = value
    forge(path, json.dumps(tree).encode(), data)
    assert message in refusal(path)


def test_random_nonsense_with_a_right_checksum_loads_or_is_refused(path):
    original, data = container.read(path, "solution")
    random, refused = np.random.default_rng(0), 0
    for _ in range(150):
        places = list(nodes(tree := copy.deepcopy(original)))
        node, key = places[random.integers(len(places))]
        node[key] = [None, -1, 10**12, 0.5, "x", [], {}, [[]], True][random.integers(9)]
        forge(path, json.dumps(tree).encode(), data)
        try:
            pinn.load(path)
        except ProblemError:
            refused += 1
    assert refused > 100


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, solution, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ProblemError, match="No space left"):
        solution.save(path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(os.name != "posix", reason="needs permissions")
def test_a_private_file_stays_private_and_a_protected_one_stays(path, solution, monkeypatch):
    path.chmod(0o600)
    solution.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anything
    with pytest.raises(ProblemError, match="read-only"):
        solution.save(path)


def test_what_would_not_load_is_not_saved(path):
    before = path.read_bytes()
    deep = functools.reduce(lambda inner, _: (inner,), range(250), 0)
    with pytest.raises(ProblemError, match="cannot save this solution: it is nested"):
        dataclasses.replace(pinn.load(path), stats={"deep": deep}).save(path)
    assert path.read_bytes() == before


def test_unwritable_paths_are_named(tmp_path, solution):
    for path in (tmp_path, tmp_path / "missing" / "u.pinn", tmp_path / ("u" * 300)):
        with pytest.raises(ProblemError, match="cannot write"):
            solution.save(path)
