"""Usage: tools/python tools/make_sequence_values.py

Writes tests/data/sequence_layers.safetensors, for tests/nn/. Each case has a layer's state dict, its inputs, and one
f64 vector of results: each output's shape and elements, and then the gradients of the sum of the outputs' sines for the
floating inputs and for the parameters, in order.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn, randn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

values: dict[str, Tensor] = {}


def flat(result: Any) -> list[Tensor]:
    if isinstance(result, tuple):
        return [tensor for part in result for tensor in flat(part)]
    return [] if result is None else [result]


def case(name: str, layer: nn.Module, inputs: Sequence[Tensor], call: Callable[..., Any] | None = None) -> None:
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -0.8, 0.8)
    leaves = [x.requires_grad_() for x in inputs if x.is_floating_point()] + list(layer.parameters())
    outputs = flat(call(layer, *inputs) if call else layer(*inputs))
    gradients = torch.autograd.grad(sum(output.sin().sum() for output in outputs), leaves)
    results = [part for output in outputs for part in (torch.tensor(output.shape), output)] + list(gradients)
    values[f"{name}.results"] = torch.cat([part.detach().double().flatten() for part in results])
    values.update({f"{name}.state.{key}": value for key, value in layer.state_dict().items()})
    values.update({f"{name}.input.{k}": x.detach() for k, x in enumerate(inputs)})


def with_lengths(*lengths: int) -> Callable[..., Any]:
    def call(layer: nn.Module, x: Tensor, *state: Tensor) -> Any:
        packed = pack_padded_sequence(x, torch.tensor(lengths), layer.batch_first, enforce_sorted=False)
        output, last = layer(packed, state[0] if len(state) == 1 else state or None)
        return pad_packed_sequence(output, layer.batch_first, total_length=x.size(int(layer.batch_first)))[0], last

    return call


def with_pair(layer: nn.Module, x: Tensor, h: Tensor, c: Tensor) -> Any:
    return layer(x, (h, c))


def hidden(*shape: int) -> Tensor:
    """A mask that leaves every query its first key."""
    return (torch.rand(shape) < 0.4) & (torch.arange(shape[-1]) > 0)


def future(steps: int) -> Tensor:
    return torch.ones(steps, steps, dtype=torch.bool).triu(1)


def recurrent_cases() -> None:
    case("rnn", nn.RNN(2, 4), [randn(5, 3, 2)])
    relu = nn.RNN(2, 4, 2, "relu", bias=False, batch_first=True, bidirectional=True)
    case("rnn_relu", relu, [randn(3, 5, 2), randn(4, 3, 4)], with_lengths(2, 5, 3))
    case("gru", nn.GRU(2, 4, 2, bidirectional=True), [randn(5, 3, 2), randn(4, 3, 4)], with_lengths(4, 1, 3))
    case("gru_single", nn.GRU(2, 4, bias=False, batch_first=True), [randn(5, 2), randn(1, 4)])
    case("gru_dropped", nn.GRU(2, 4, 2, dropout=1.0), [randn(5, 3, 2)])
    case("lstm", nn.LSTM(2, 4, 2, dropout=0.5).eval(), [randn(5, 3, 2)])
    both = nn.LSTM(2, 4, 2, batch_first=True, bidirectional=True, proj_size=1)
    case("lstm_lengths", both, [randn(3, 5, 2), randn(4, 3, 1), randn(4, 3, 4)], with_lengths(2, 5, 3))
    single = nn.LSTM(3, 4, bias=False, bidirectional=True)
    case("lstm_single", single, [randn(5, 3), randn(2, 4), randn(2, 4)], with_pair)
    case("rnn_cell", nn.RNNCell(2, 4, nonlinearity="relu"), [randn(3, 2), randn(3, 4)])
    case("gru_cell", nn.GRUCell(2, 4), [randn(2)])
    case("lstm_cell", nn.LSTMCell(2, 4), [randn(3, 2), randn(3, 4), randn(3, 4)], with_pair)


def attention_cases() -> None:
    case(
        "self_attention",
        nn.MultiheadAttention(6, 2, dropout=0.5).eval(),
        [randn(5, 4, 6), hidden(4, 5)],
        lambda layer, x, padding: layer(x, x, x, padding, attn_mask=future(5)),
    )
    case(
        "cross_attention",
        nn.MultiheadAttention(6, 2, bias=False, kdim=3, vdim=7, batch_first=True),
        [randn(3, 4, 6), randn(3, 5, 3), randn(3, 5, 7), randn(3, 5), randn(6, 4, 5)],
        lambda layer, q, k, v, padding, mask: layer(q, k, v, padding, attn_mask=mask, average_attn_weights=False),
    )
    case(
        "single_attention",
        nn.MultiheadAttention(6, 2, batch_first=True),
        [randn(4, 6), randn(5, 6), randn(5, 6), hidden(5), hidden(2, 4, 5)],
        lambda layer, q, k, v, padding, mask: layer(q, k, v, padding, attn_mask=mask),
    )


def transformer_cases() -> None:
    first = {"activation": "gelu", "layer_norm_eps": 0.01, "batch_first": True, "norm_first": True, "bias": False}
    case(
        "encoder",
        nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 7, 0.0, **first), 2, enable_nested_tensor=False),
        [randn(3, 5, 4), hidden(3, 5), hidden(5, 5)],
        lambda layer, x, padding, mask: layer(x, mask, padding),
    )
    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 7, 0.0, **first), 2, nn.LayerNorm(4))
    case("decoder", decoder, [randn(5, 4), randn(6, 4)])
    case("dropped_layer", nn.TransformerDecoderLayer(4, 2, 7, 1.0), [randn(5, 3, 4), randn(6, 3, 4)])
    case(
        "transformer",
        nn.Transformer(4, 2, 1, 2, 7).eval(),
        [randn(6, 3, 4), randn(5, 3, 4), hidden(3, 6)],
        lambda layer, src, tgt, padding: layer(
            src, tgt, tgt_mask=future(5), src_key_padding_mask=padding, memory_key_padding_mask=padding
        ),
    )


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    recurrent_cases()
    attention_cases()
    transformer_cases()
    save_file(values, Path(__file__).resolve().parent.parent / "tests/data/sequence_layers.safetensors")


if __name__ == "__main__":
    main()
