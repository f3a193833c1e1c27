"""Usage: tools/python tools/make_bert_values.py

Writes tests/data/bert/: a tiny random BERT with a made-up vocabulary, in the folder model/, and what transformers and
sentence-transformers make of it. The weights have every head, and the names of the oldest published files.
"""

import json
import string
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer, models
from torch import Tensor
from transformers import BertConfig, BertForMaskedLM, BertForSequenceClassification, BertTokenizer

FOLDER = Path(__file__).resolve().parent.parent / "tests/data/bert"
MODEL = FOLDER / "model"

LETTERS = [*string.ascii_lowercase, *"CTI12", *"\xe9\xc9\xdf\u03bf\u03c2\u03c3\u0130\u0301\u0307\u1112\u1161\u11ab"]
WORDS = "the The cat dog sat ran on mat good bad cafe caf\xe9 un ##able ##ab ##ing \ud55c \U0001f600 ##\U0001f600"
VOCABULARY = [
    *["[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
    *LETTERS,
    *(f"##{letter}" for letter in LETTERS),
    *".,!'[]#$-\u2014\u3002\u732b\u72ac\u8c48",
    *WORDS.split(),
]
TO_TOKENIZE = [
    "",
    " \t\r\n ",
    "The cat sat on the mat.",
    "unable unabing, un-able! cat's $12 ##able",
    "caf\xe9 CAF\xc9 cafe\u0301 \u0301",
    "\u0130 I\u0307 \u039f\u03a3 \u03bf\u03c2 \xdf \u1e9e",
    "\u732b\u72ac\u9b5a\u3002cat\u732bdog \uf900 a\U00020000b a\U0002b820b a\u306eb",
    "\ud55c \u1112\u1161\u11ab",
    "\U0001f600 cat\U0001f600 \U0001f600\ufe0f \U0001f600\u200d\U0001f600 dog\U0001f680",
    "c\x00a\x07t\x7f d\xado\u200bg\ufeff \ufffdon\ue000 a\x0bb\x0cc\x85d",
    "cat\xa0dog\u2028on\u3000mat\u2014sat",
    "a\u2e4fb a\u1ac1b a\u0890b a\u166db a\u0378b",  # characters whose category is newer than the tokenizer
    "[CLS]the[MASK]cat [mask] [MASK [[SEP]] [PAD][UNK] [unused0] [MA\u200bSK]",
    "a" * 100 + " " + "a" * 101,
    "The CatDog<x> catdogs <X>",
]
SENTENCES = [
    "The cat sat on the [MASK].",
    "good",
    "the [MASK] dog ran on the [PAD] mat, the bad cat sat on the [MASK]!",
]
SENTENCE_LENGTH = 12


def write_model() -> None:
    config = BertConfig(
        vocab_size=len(VOCABULARY) + 3,
        hidden_size=12,
        num_hidden_layers=2,
        num_attention_heads=3,
        intermediate_size=20,
        max_position_embeddings=24,
        id2label={0: "low", 1: "middle", 2: "high"},
    )
    weights = {}
    for model in BertForMaskedLM(config), BertForSequenceClassification(config):
        for name, parameter in model.named_parameters():
            old = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
            weights[old] = 0.3 * torch.randn_like(parameter) + old.endswith("gamma")
    config.save_pretrained(MODEL)
    save_file(weights, MODEL / "model.safetensors", {"format": "pt"})
    (MODEL / "vocab.txt").write_text("".join(f"{piece}\n" for piece in VOCABULARY))


def token_ids() -> dict[str, object]:
    added = BertTokenizer.from_pretrained(MODEL)
    added.add_tokens(["CatDog"])
    added.add_tokens(["<x>"], special_tokens=True)
    with tempfile.TemporaryDirectory() as scratch:
        added.save_pretrained(scratch)
        saved = json.loads((Path(scratch) / "tokenizer.json").read_text())
    settings: list[dict[str, bool]] = [
        {},
        {"do_lower_case": False},
        {"strip_accents": False},
        {"do_lower_case": False, "strip_accents": True, "tokenize_chinese_chars": False},
    ]
    cases = [
        {"file": "tokenizer_config.json", "content": given, "ids": ids}
        for given in settings
        for ids in [BertTokenizer.from_pretrained(MODEL, **given)(TO_TOKENIZE).input_ids]
    ]
    return {
        "texts": TO_TOKENIZE,
        "cases": [*cases, {"file": "tokenizer.json", "content": saved, "ids": added(TO_TOKENIZE).input_ids}],
    }


def saved_names(model: torch.nn.Module) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        model.save_pretrained(scratch, save_original_format=False)
        return sorted(load_file(Path(scratch) / "model.safetensors"))


def embeddings(pooling: str, normalise: bool) -> Tensor:
    encoder = models.Transformer(str(MODEL), max_seq_length=SENTENCE_LENGTH)
    steps = [encoder, models.Pooling(12, pooling), *([models.Normalize()] if normalise else [])]
    return SentenceTransformer(modules=steps).encode(SENTENCES, convert_to_tensor=True)


def main() -> None:
    torch.manual_seed(0)
    write_model()
    masked_lm = BertForMaskedLM.from_pretrained(MODEL).double()
    classifier = BertForSequenceClassification.from_pretrained(MODEL).double()
    batch = BertTokenizer.from_pretrained(MODEL)(SENTENCES, padding=True, return_tensors="pt")
    positions, labels = torch.tensor([[6, 2], [1, 0], [2, 15]]), torch.tensor([[40, 7], [99, -100], [7, 12]])
    all_labels = torch.full_like(batch.input_ids, -100).scatter(1, positions, labels)
    values = {"logits": masked_lm(**batch).logits, "classes": classifier(**batch).logits}

    batch["token_type_ids"][:, 4:] = 1
    loss = masked_lm(**batch, labels=all_labels).loss
    loss.backward()
    values |= {"types": batch.token_type_ids, "positions": positions, "labels": labels, "loss": loss}
    values |= {f"grad.{name}": parameter.grad for name, parameter in masked_lm.named_parameters()}
    values |= {pooling: embeddings(pooling, pooling == "mean") for pooling in ("mean", "cls", "max")}
    narrowed = {name: value.float() if value.is_floating_point() else value for name, value in values.items()}
    save_file({name: value.detach().contiguous() for name, value in narrowed.items()}, FOLDER / "values.safetensors")

    names = {"train": saved_names(masked_lm), "classify": saved_names(classifier)}
    facts = {"tokenizer": token_ids(), "sentences": SENTENCES, "saved names": names}
    (FOLDER / "values.json").write_text(json.dumps(facts, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
