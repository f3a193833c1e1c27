"""BERT base with random weights, in f32 and in bf16.

train: one AdamW step of masked-language training with dropout, on 8 sequences of 128 tokens. Both sides score only the
19 masked places of each. infer: the hidden states of one such sequence.
"""

import copy
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import onnxruntime
import torch
from harness import Bench, Figure, WeftProgram, check_agreement, has_bf16, median_ms
from onnxruntime.transformers.optimizer import optimize_model
from torch import Tensor
from transformers import BertConfig, BertForMaskedLM

BATCH, LENGTH, MASKED, ROUNDS, REPEATS = 8, 128, 19, 3, 7
CONFIG = BertConfig(attn_implementation="sdpa")
Mode = Literal["f32", "autocast", "all bf16"]
Action = Callable[[], Tensor]


def random_batch() -> dict[str, Tensor]:
    return {
        "ids": torch.randint(CONFIG.vocab_size, (BATCH, LENGTH)),
        "positions": torch.rand(BATCH, LENGTH).argsort()[:, :MASKED],
        "labels": torch.randint(CONFIG.vocab_size, (BATCH, MASKED)),
        "sentence": torch.randint(CONFIG.vocab_size, (1, LENGTH)),
    }


def encoder_products() -> int:
    """The multiply-adds of one sequence's forward pass."""
    width = CONFIG.hidden_size
    return int(CONFIG.num_hidden_layers * LENGTH * width * (4 * width + 2 * CONFIG.intermediate_size + 2 * LENGTH))


def step_products() -> int:
    head = MASKED * CONFIG.hidden_size * (CONFIG.hidden_size + CONFIG.vocab_size)
    return int(3 * BATCH * (encoder_products() + head))


class Training:
    def __init__(self, model: BertForMaskedLM, batch: dict[str, Tensor], mode: Mode) -> None:
        self.model = copy.deepcopy(model).to(torch.bfloat16 if mode == "all bf16" else torch.float32).eval()
        self.batch, self.autocasts = batch, mode == "autocast"
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5, fused=True)
        self.is_warm = False

    def step(self) -> Tensor:
        self.optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=self.autocasts):
            hidden = self.model.bert(self.batch["ids"]).last_hidden_state
            logits = self.model.cls(hidden.take_along_dim(self.batch["positions"][..., None], 1))
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), self.batch["labels"].flatten())
        loss.backward()
        self.optimizer.step()
        return loss

    def first_steps(self) -> dict[str, Tensor]:
        """Without dropout. The second loss shows that the optimizers agree. A key's bias has a gradient of 0."""
        found = {"first loss": self.step()}
        found |= {name: value.grad for name, value in self.model.named_parameters() if not name.endswith("key.bias")}
        return found | {"second loss": self.step()}

    def median_ms(self) -> float:
        self.model.train()
        self.is_warm, was_warm = True, self.is_warm
        return median_ms(self.step, 1, warm_up=0 if was_warm else 1)


def training(bench: Bench, weft: WeftProgram, model: BertForMaskedLM, batch: dict[str, Tensor]) -> Iterator[Figure]:
    def race(name: str, element: str, peers: list[Training]) -> Figure:
        ours, limit = partial(weft.median_ms, f"train {element}", 1), bench.ms_at_peak(step_products(), element)
        return bench.race(name, "ms", ours, [peer.median_ms for peer in peers], ROUNDS, limit)

    peers = [Training(model, batch, "f32")]
    expected = peers[0].first_steps()
    check_agreement(weft.results("train f32 check"), expected, tolerance=1e-3)
    yield race("bert/train", "f32", peers)

    if has_bf16("bert/train/bf16"):
        rounded = weft.results("train bf16 check")
        check_agreement(rounded, expected, tolerance=5e-2)
        peers = [Training(model, batch, "autocast"), Training(model, batch, "all bf16")]
        for peer in peers:
            check_agreement(rounded, {"first loss": peer.step()}, tolerance=2e-2)
        yield race("bert/train/bf16", "bf16", peers)


class Encoder(torch.nn.Module):
    """Ids to hidden states, with nothing but tensors going in and out."""

    def __init__(self, model: BertForMaskedLM, dtype: torch.dtype) -> None:
        super().__init__()
        self.bert = copy.deepcopy(model.bert).to(dtype)
        self.eval()

    def forward(self, ids: Tensor) -> Tensor:
        return self.bert(ids).last_hidden_state


def pytorch_modes(encoder: Encoder, ids: Tensor) -> list[Action]:
    """Eager, and compiled with the weights as constants, which lets it pack them once."""
    compiled = torch.compile(encoder, options={"freezing": True})
    return [torch.inference_mode()(partial(encoder.forward, ids)), torch.no_grad()(partial(compiled, ids))]


def onnxruntime_modes(encoder: Encoder, ids: Tensor, folder: Path, threads: int) -> list[Action]:
    """The exported graph, and the same after ONNX Runtime's own rewriting for BERT."""
    plain, fused = str(folder / "bert.onnx"), str(folder / "bert_fused.onnx")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(encoder, (ids,), plain, input_names=["ids"], dynamo=False)
    optimize_model(plain, "bert", CONFIG.num_attention_heads, CONFIG.hidden_size).save_model_to_file(fused)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or they spin through the others' turns

    def action(path: str) -> Action:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        given = ids.numpy().astype("int32" if "int32" in session.get_inputs()[0].type else "int64")
        return lambda: torch.from_numpy(session.run(None, {"ids": given})[0])

    return [action(plain), action(fused)]


def inference(bench: Bench, weft: WeftProgram, model: BertForMaskedLM, ids: Tensor) -> Iterator[Figure]:
    encoder = Encoder(model, torch.float32)
    with torch.no_grad():
        expected = {"hidden": encoder.forward(ids)}

    def race(name: str, element: str, peers: list[Action]) -> Figure:
        for found in [weft.results(f"infer {element}"), *({"hidden": peer()} for peer in peers)]:
            check_agreement(found, expected, tolerance=1e-4 if element == "f32" else 5e-2)
        ours = partial(weft.median_ms, f"infer {element}", REPEATS)
        timers = [partial(median_ms, peer, REPEATS, warm_up=1) for peer in peers]
        return bench.race(name, "ms", ours, timers, ROUNDS, bench.ms_at_peak(encoder_products(), element))

    yield race("bert/infer", "f32", pytorch_modes(encoder, ids))
    yield race("bert/infer/onnxruntime", "f32", onnxruntime_modes(encoder, ids, bench.scratch, bench.threads))
    if has_bf16("bert/infer/bf16"):
        yield race("bert/infer/bf16", "bf16", pytorch_modes(Encoder(model, torch.bfloat16), ids))


def run(bench: Bench) -> Iterator[Figure]:
    model, batch = BertForMaskedLM(CONFIG), random_batch()
    weft = bench.weft_program("bert", {f"model.{name}": value for name, value in model.named_parameters()} | batch)
    yield from training(bench, weft, model, batch)
    yield from inference(bench, weft, model, batch["sentence"])
