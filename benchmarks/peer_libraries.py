"""oneDNN and OpenBLAS, called through their C interfaces, as conda-forge installs them beside PyTorch."""

import ctypes
import sys
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_float, c_int, c_int64, c_void_p
from pathlib import Path

import torch
from torch import Tensor

LIBRARIES = [Path(sys.prefix, "lib", name) for name in ("libdnnl.so.3", "libopenblas.so.0")]
# From dnnl_types.h.
CPU, IN_ORDER, F32, ANY_FORMAT, TRAINING, BEST_ALGORITHM, FORMAT_OF_ARGUMENT = 1, 1, 3, 1, 64, 3, 255
SOURCE, RESULT, WEIGHTS, SOURCE_GRADIENT, RESULT_GRADIENT, WEIGHTS_GRADIENT = 1, 17, 33, 129, 145, 161


def available(suite: str) -> bool:
    missing = [path.name for path in LIBRARIES if not path.exists()]
    if missing:
        print(
            f"Leaving out {suite}: PyTorch did not come from conda-forge, so there is no {missing[0]}", file=sys.stderr
        )
    return not missing


class Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


def sizes(values: Sequence[int]) -> ctypes.Array[c_int64]:
    return (c_int64 * 12)(*values)


class OneDnn:
    """Its objects live until the process ends. It takes its threads from OpenMP, as PyTorch does."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL(str(LIBRARIES[0]))
        self.library.dnnl_primitive_desc_query_md.restype = c_void_p
        self.library.dnnl_memory_desc_get_size.restype = c_int64
        self.engine = self.make("engine_create", CPU, c_int64(0))
        self.stream = self.make("stream_create", self.engine, IN_ORDER)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, f"dnnl_{name}")(*arguments):
            raise RuntimeError(f"dnnl_{name} failed with status {status}")

    def make(self, name: str, *arguments: object) -> c_void_p:
        made = c_void_p()
        self.call(name, byref(made), *arguments)
        return made

    def format_of(self, x: Tensor) -> c_void_p:
        return self.make("memory_desc_create_with_strides", x.dim(), sizes(x.shape), F32, sizes(x.stride()))

    def any_format(self, x: Tensor) -> c_void_p:
        return self.make("memory_desc_create_with_tag", x.dim(), sizes(x.shape), F32, ANY_FORMAT)

    def action(self, description: c_void_p, operands: Mapping[int, tuple[c_void_p, Tensor]]) -> Callable[[], None]:
        """Each operand is a format and the tensor that holds its data."""
        primitive = self.make("primitive_create", description)
        arguments = (Argument * len(operands))()
        for k, (role, (form, data)) in enumerate(operands.items()):
            arguments[k] = Argument(role, self.make("memory_create", form, self.engine, c_void_p(data.data_ptr())))

        def run() -> None:
            self.call("primitive_execute", primitive, self.stream, len(operands), arguments)
            self.call("stream_wait", self.stream)

        return run

    def reorder(self, source: tuple[c_void_p, Tensor], result: tuple[c_void_p, Tensor]) -> None:
        plan = self.make("reorder_primitive_desc_create", source[0], self.engine, result[0], self.engine, None)
        self.action(plan, {SOURCE: source, RESULT: result})()

    def matmul(self, a: Tensor, b: Tensor, result: Tensor) -> Callable[[], None]:
        operands = {role: (self.format_of(x), x) for role, x in {SOURCE: a, WEIGHTS: b, RESULT: result}.items()}
        first, second, third = (form for form, _ in operands.values())
        plan = self.make("matmul_primitive_desc_create", self.engine, first, second, None, third, None)
        return self.action(plan, operands)

    def sgemm(self, a: Tensor, b: Tensor, result: Tensor) -> Callable[[], None]:
        turns = [ord("N" if x.is_contiguous() else "T") for x in (a, b)]
        arguments = blas_arguments(a, b, result, c_int64)
        return lambda: self.call("sgemm", *turns, *arguments)

    def convolution(
        self, direction: str, x: Tensor, weight: Tensor, y: Tensor, stride: int, padding: int
    ) -> tuple[Callable[[], None], Tensor]:
        """One pass, "forward", "input" or "weight", and its result. Operands are put in its formats first."""
        source, weights, result = map(self.any_format, (x, weight, y))
        window = sizes([stride] * 2), sizes([0, 0]), sizes([padding] * 2), sizes([padding] * 2)
        name = "convolution_{}_primitive_desc_create".format
        plan = self.make(
            name("forward"), self.engine, TRAINING, BEST_ALGORITHM, source, weights, None, result, *window, None
        )
        given, role, output = {SOURCE: x, WEIGHTS: weight}, RESULT, torch.empty_like(y)
        if direction == "input":
            plan = self.make(
                name("backward_data"), self.engine, BEST_ALGORITHM, source, weights, result, *window, plan, None
            )
            given, role, output = {RESULT_GRADIENT: y, WEIGHTS: weight}, SOURCE_GRADIENT, torch.empty_like(x)
        elif direction == "weight":
            formats = source, weights, None, result
            plan = self.make(name("backward_weights"), self.engine, BEST_ALGORITHM, *formats, *window, plan, None)
            given, role, output = {SOURCE: x, RESULT_GRADIENT: y}, WEIGHTS_GRADIENT, torch.empty_like(weight)

        operands = {}
        for each in (*given, role):
            form = c_void_p(self.library.dnnl_primitive_desc_query_md(plan, FORMAT_OF_ARGUMENT, each))
            operands[each] = form, torch.zeros(self.library.dnnl_memory_desc_get_size(form), dtype=torch.uint8)
            if each in given:
                self.reorder((self.format_of(given[each]), given[each]), operands[each])
        run = self.action(plan, operands)
        run()
        self.reorder(operands[role], (self.format_of(output), output))
        return run, output


def blas_arguments(a: Tensor, b: Tensor, result: Tensor, integer: Callable[[int], object]) -> list[object]:
    """Those of a row-major sgemm, from M on."""
    first, second, third = (
        (c_void_p(x.data_ptr()), integer(x.size(1) if x.is_contiguous() else x.size(0))) for x in (a, b, result)
    )
    return [*map(integer, (*result.shape, a.size(1))), c_float(1), *first, *second, c_float(0), *third]


def openblas_sgemm(a: Tensor, b: Tensor, result: Tensor) -> Callable[[], object]:
    library = ctypes.CDLL(str(LIBRARIES[1]))
    library.openblas_set_num_threads(torch.get_num_threads())
    row_major, as_it_is, transposed = 101, 111, 112
    turns = [as_it_is if x.is_contiguous() else transposed for x in (a, b)]
    arguments = blas_arguments(a, b, result, c_int)
    return lambda: library.cblas_sgemm(row_major, *turns, *arguments)
