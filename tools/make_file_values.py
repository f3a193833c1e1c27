#!/usr/bin/env python3
"""Usage: tools/python tools/make_file_values.py

Has NumPy, PyTorch, safetensors and huggingface_hub write small files, and keeps the bytes of each as one entry of
tests/data/files.safetensors.
"""

import gzip
import pickle
import tempfile
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import save_torch_state_dict
from safetensors.numpy import save_file

DATA = Path(__file__).resolve().parent.parent / "tests/data"
COUNTING = np.arange(24).reshape(2, 3, 4)


def write_arrays(folder: Path) -> None:
    for code in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]:
        array = COUNTING.astype(code)
        if code[0] in "iu":
            array[0, 0, 0], array[1, 2, 3] = np.iinfo(code).min, min(np.iinfo(code).max, 2**63 - 1)
        np.save(folder / f"{code}.npy", array)
        np.save(folder / f"{code}-big-fortran.npy", np.asfortranarray(array.astype(">" + code)))
    for major in (2, 3):
        with (folder / f"version-{major}.npy").open("wb") as file:
            np.lib.format.write_array(file, COUNTING.astype("f4"), version=(major, 0))
    np.save(folder / "scalar.npy", np.float32(7))
    np.save(folder / "vector.npy", np.array([1, 2, 3], "f4"))
    np.save(folder / "empty.npy", np.zeros((0, 3), "f4"))
    np.save(folder / "loose-bools.npy", np.array([0, 255, 1], "u1").view(bool))
    np.save(folder / "huge-u8.npy", np.array([1, 2**63], "u8"))
    refused = {"complex": "c8", "text": "U3", "bytes": "S3", "dates": "M8[s]", "long": "g", "objects": "O", "raw": "V2"}
    for name, code in (refused | {"structured": "i4,f4"}).items():
        np.save(folder / f"{name}.npy", np.zeros(1, code))


def write_weights(folder: Path) -> None:
    limits = {name: np.iinfo(name) for name in ["int8", "int16", "uint16", "uint32", "uint64"]}
    integers = {name: np.array([of.min, 1, min(of.max, 2**63 - 1)], name) for name, of in limits.items()}
    save_file(integers, folder / "integers.safetensors")
    weights = {"a": torch.arange(6.0).view(2, 3), "b": torch.arange(3), "c": torch.ones(2, dtype=torch.bfloat16)}
    save_torch_state_dict(weights, folder, max_shard_size=30, metadata={"note": "é"})


def write_others(folder: Path) -> None:
    weights = {"a": torch.ones(1)}
    torch.save(weights, folder / "zip.pt")
    torch.save(weights, folder / "legacy.pt", _use_new_zipfile_serialization=False)
    np.savez(folder / "plain.npz", a=np.ones(1))
    np.savez_compressed(folder / "compressed.npz", a=np.ones(1))
    for protocol in range(6):
        (folder / f"protocol-{protocol}.pkl").write_bytes(pickle.dumps({"a": [1.0]}, protocol))
    (folder / "array.gz").write_bytes(gzip.compress((folder / "vector.npy").read_bytes(), mtime=0))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_arrays(folder)
        write_weights(folder)
        write_others(folder)
        save_file({file.name: np.fromfile(file, "u1") for file in folder.iterdir()}, DATA / "files.safetensors")


if __name__ == "__main__":
    main()
