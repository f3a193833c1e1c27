#!/usr/bin/env python3
"""Usage: tools/python tools/check_interop.py

Tries weft's DLPack and files against PyTorch, NumPy, safetensors, huggingface_hub and transformers, in both directions.
"""

import ctypes
import itertools
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import load_torch_model, save_torch_state_dict
from safetensors.torch import load_file, save_file
from transformers import BertConfig, BertModel

ROOT = Path(__file__).resolve().parent.parent
SHARED_TYPES = ["float16", "float32", "float64", "int32", "int64", "uint8", "bool"]
WIDENED = {"int8": "int32", "int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}
INDEX = "model.safetensors.index.json"

# By whether the struct is the versioned one. A capsule keeps the pointer to its name, so these have to stay alive.
FRESH = {False: b"dltensor", True: b"dltensor_versioned"}
USED = {False: b"used_dltensor", True: b"used_dltensor_versioned"}
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
rename_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_SetName", ctypes.pythonapi)
)


class Refusal(Exception):
    pass


class Weft:
    """tools/interop_bridge.cpp, which holds tensors by name."""

    def __init__(self, folder: Path) -> None:
        # PyTorch's copy of the header has the versioned struct, which a system's may lack.
        headers = [place / "include/ATen/dlpack.h" for place in (Path(torch.__file__).parent, Path(sys.prefix))]
        (folder / "dlpack").mkdir()
        (folder / "dlpack/dlpack.h").symlink_to(next(header for header in headers if header.exists()))
        flags = ["-std=c++20", "-shared", "-fPIC", "-pthread", "-DWEFT_DLPACK", f"-I{folder}", f"-I{ROOT}/include"]
        source, library = ROOT / "tools/interop_bridge.cpp", folder / "bridge.so"
        subprocess.run([os.environ.get("CXX", "g++"), *flags, source, "-o", library], check=True)
        self.library = ctypes.PyDLL(str(library))

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self.library, name)
        function.restype = ctypes.c_char_p
        if message := function(*(os.fsencode(a) if isinstance(a, str | Path) else a for a in arguments)):
            raise Refusal(message.decode())

    def take(self, name: str, array: Any, versioned: bool = True) -> None:
        capsule = array.__dlpack__(max_version=(1, 0) if versioned else None)
        pointer = ctypes.c_void_p(capsule_pointer(capsule, FRESH[versioned]))
        rename_capsule(capsule, USED[versioned])
        self.call("take_versioned" if versioned else "take", name, pointer)


class Offer:
    """One of weft's tensors, for torch.from_dlpack and numpy.from_dlpack."""

    def __init__(self, weft: Weft, name: str, versioned: bool = True) -> None:
        self.weft, self.name, self.versioned = weft, name, versioned

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0)

    def __dlpack__(self, **_: object) -> Any:
        pointer = ctypes.c_void_p()
        self.weft.call("give_versioned" if self.versioned else "give", self.name, ctypes.byref(pointer))
        return new_capsule(pointer, FRESH[self.versioned], None)


def expect_refusal(words: str, action: Callable[[], object]) -> None:
    try:
        action()
    except Refusal as refusal:
        assert words in str(refusal), refusal
    else:
        raise AssertionError(f"expected a refusal that says {words!r}")


def random_array(dtype: str, shape: tuple[int, ...]) -> Any:
    """Any bits at all, NaNs included, that weft's types can hold."""
    bits = np.random.default_rng(0).integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8)
    if dtype == "uint64":
        bits[..., -1] &= 127
    return (bits & 1 if dtype == "bool" else bits).view(dtype).reshape(shape)


def same_array(a: Any, b: Any) -> bool:
    return bool(a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes())


def same_tensors(a: dict[str, Any], b: dict[str, Any]) -> bool:
    return a.keys() == b.keys() and all(a[key].dtype == b[key].dtype and torch.equal(a[key], b[key]) for key in a)


def check_dlpack_views(weft: Weft, _: Path) -> None:
    for dtype, versioned in itertools.product([*SHARED_TYPES, "bfloat16"], [False, True]):
        base = torch.arange(24).view(2, 3, 4).to(getattr(torch, dtype))
        for view in [base, base.permute(2, 0, 1), base[1:, :, ::2], base[1, 2, 3], base[:1].expand(5, 3, 4), base[:0]]:
            for source in [view] if dtype == "bfloat16" else [view, view.numpy()]:
                weft.take("x", source, versioned)
                back = torch.from_dlpack(Offer(weft, "x", versioned))
                assert same_tensors({"x": back}, {"x": view})
                assert view.numel() == 0 or back.data_ptr() == view.data_ptr()
                if dtype != "bfloat16":
                    array = np.from_dlpack(Offer(weft, "x", versioned))
                    assert same_array(array, view.numpy())
                    assert view.numel() == 0 or array.ctypes.data == view.data_ptr()


def check_dlpack_lifetimes(weft: Weft, _: Path) -> None:
    for through_torch, versioned in itertools.product([False, True], repeat=2):
        array = np.zeros(5, "float32")
        alive = weakref.ref(array)
        weft.take("x", torch.from_numpy(array) if through_torch else array, versioned)
        weft.call("fill", "x", ctypes.c_int64(3))
        assert array.tolist() == [3] * 5
        back = (torch.from_dlpack if through_torch else np.from_dlpack)(Offer(weft, "x", versioned))
        del array
        weft.call("clear")
        assert alive() is not None and back.tolist() == [3] * 5
        del back
        assert alive() is None


def check_dlpack_refusals(weft: Weft, _: Path) -> None:
    frozen = np.ones(3, "float32")
    frozen.flags.writeable = False
    weft.take("x", frozen)
    expect_refusal("read-only", lambda: weft.call("fill", "x", ctypes.c_int64(3)))
    assert not np.from_dlpack(Offer(weft, "x")).flags.writeable and frozen.tolist() == [1] * 3
    refused = {"stride -1": np.ones(3)[::-1], "int16": np.ones(3, "int16"), "complex64": np.ones(3, "complex64")}
    for words in list(refused):
        alive = weakref.ref(refused[words])
        expect_refusal(words, partial(weft.take, "x", refused.pop(words)))
        assert alive() is None


def check_npy(weft: Weft, folder: Path) -> None:
    shapes: list[tuple[int, ...]] = [(), (7,), (0, 3), (5, 1, 3, 2), (130, 67), (2,) * 12]
    types = [*SHARED_TYPES, *WIDENED]
    for dtype, shape, byte_order, order, major in itertools.product(types, shapes, "<>", "CF", [1, 2, 3]):
        array = random_array(dtype, shape)
        with (folder / "theirs.npy").open("wb") as file:
            stored = array.astype(array.dtype.newbyteorder(byte_order), order=order)
            np.lib.format.write_array(file, stored, version=(major, 0))
        expected = array.astype(WIDENED.get(dtype, dtype))
        weft.call("read_npy", "x", folder / "theirs.npy")
        assert same_array(np.from_dlpack(Offer(weft, "x")), expected), (dtype, shape, byte_order, order)
        if major == 1 and byte_order == "<":
            weft.take("x", expected.copy(order))
            weft.call("write_npy", "x", folder / "ours.npy")
            assert same_array(np.load(folder / "ours.npy"), expected)


def check_loads(weft: Weft, path: Path, expected: dict[str, Any]) -> None:
    for function in ["read_weights", "map_weights"]:
        weft.call(function, path)
        assert same_tensors({name: torch.from_dlpack(Offer(weft, name)) for name in expected}, expected)


def check_safetensors(weft: Weft, folder: Path) -> None:
    stored = {name: torch.from_numpy(random_array(name, (9, 7))) for name in [*SHARED_TYPES[3:], *WIDENED]}
    floats = [*SHARED_TYPES[:3], "bfloat16", "float8_e4m3fn", "float8_e5m2"]
    stored |= {name: torch.randn(9, 7).to(getattr(torch, name)) for name in floats}
    wider = WIDENED | {"float8_e4m3fn": "bfloat16", "float8_e5m2": "bfloat16"}
    expected = {name: value.to(getattr(torch, wider.get(name, name))) for name, value in stored.items()}
    save_file(stored, folder / "theirs.safetensors")
    check_loads(weft, folder / "theirs.safetensors", expected)
    weft.call("write_weights", folder / "ours.safetensors")
    assert same_tensors(load_file(folder / "ours.safetensors"), expected)


def check_shards(weft: Weft, folder: Path) -> None:
    config = BertConfig(vocab_size=50, hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32)
    model = BertModel(config)
    expected = dict(model.state_dict())
    for name in ["hub", "ours"]:
        (folder / name).mkdir()
    save_torch_state_dict(expected, folder / "hub", max_shard_size=10_000)
    model.save_pretrained(folder / "transformers", max_shard_size=10_000)
    for name in ["hub", "transformers"]:
        check_loads(weft, folder / name / INDEX, expected)
    config.save_pretrained(folder / "ours")
    for _ in range(2):  # the second time, over the first
        weft.call("write_shards", folder / "ours" / INDEX, ctypes.c_int64(10_000))
        assert same_tensors(BertModel.from_pretrained(folder / "ours").state_dict(), expected)
        other = BertModel(config)
        load_torch_model(other, folder / "ours", strict=True)
        assert same_tensors(other.state_dict(), expected)


def main() -> None:
    torch.manual_seed(0)
    checks = [check_dlpack_views, check_dlpack_lifetimes, check_dlpack_refusals]
    with tempfile.TemporaryDirectory() as name:
        weft = Weft(Path(name))
        for check in [*checks, check_npy, check_safetensors, check_shards]:
            check(weft, Path(name))
            weft.call("clear")
            print("ok:", check.__name__.removeprefix("check_").replace("_", " "))


if __name__ == "__main__":
    main()
