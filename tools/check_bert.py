"""Usage: tools/python tools/check_bert.py [tokens] [logits] [embed] [train] [classify]

Checks the BERT example against transformers and sentence-transformers on published models, and prints the errors. It
downloads about 1 GB. BERT_PROGRAM names a program that is already built, in place of `tools/run bert`.
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor
from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification, AutoTokenizer

ROOT = Path(__file__).resolve().parent.parent
UNCASED, CASED = "google-bert/bert-base-uncased", "google-bert/bert-base-cased"
MULTILINGUAL, MINI = "google-bert/bert-base-multilingual-cased", "sentence-transformers/all-MiniLM-L6-v2"
MASKED = [
    "Paris is the [MASK] of France.",
    "[MASK]!",
    "The caf\xe9 in \u6771\u4eac sells [MASK] and tea \U0001f600, and it opens at [MASK] on every day of the week.",
]


def bert(*arguments: str | Path) -> list[str]:
    program = os.environ.get("BERT_PROGRAM")
    command = [program] if program else [str(ROOT / "tools/run"), "bert"]
    return subprocess.check_output([*command, *arguments]).decode().split("\n")[:-1]


def report(what: str, error: float, limit: float) -> None:
    print(f"{what}: {error:.2g}", flush=True)
    if not error <= limit:
        sys.exit(f"tools/check_bert.py: expected at most {limit:g}")


def as_file(lines: Sequence[str], scratch: Path) -> Path:
    path = scratch / "lines.txt"
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def prose() -> list[str]:
    """This project's manual."""
    pages = sorted((ROOT / "docs").glob("*.md"))
    return [line for page in pages for line in page.read_text().split("\n") if line.strip()]


def check_tokens(scratch: Path) -> None:
    """Every code point inside a word and alone, random strings of the common ones, and prose."""
    points = [chr(point) for point in range(1, 0x110000) if not 0xD800 <= point < 0xE000 and chr(point) not in "\r\n"]
    texts = [" ".join(f"a{c}b {c}" for c in points[at : at + 64]) for at in range(0, len(points), 64)]
    choices = [*points[:0x3100], *"abcdeXYZ  " * 1000, *["[MASK]", "[SEP]", "##"] * 100]
    texts += ["x" + "".join(random.choices(choices, k=30)) for _ in range(5000)] + prose()
    for model in UNCASED, CASED, MULTILINGUAL:
        expected = AutoTokenizer.from_pretrained(model)(texts, verbose=False).input_ids
        lines = bert("tokenize", "--model", model, "--file", as_file(texts, scratch))
        wrong = [
            text for text, line, ids in zip(texts, lines, expected, strict=True) if line.split() != list(map(str, ids))
        ]
        for text in wrong[:5]:
            print(ascii(text))
        report(f"{model}: texts of {len(texts)} with other ids", len(wrong), 0)


def logits_error(model: str | Path) -> float:
    """Over the whole vocabulary, at each [MASK] of one padded batch."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    batch = tokenizer(MASKED, padding=True, return_tensors="pt")
    expected = AutoModelForMaskedLM.from_pretrained(model)(**batch).logits[batch.input_ids == tokenizer.mask_token_id]
    found = torch.tensor([json.loads(line) for line in bert("fill", "--logits", "--model", model, *MASKED)])
    return float((found - expected).abs().max())


def check_logits(_: Path) -> None:
    for model in UNCASED, CASED:
        report(f"{model}: largest error of a logit", logits_error(model), 1e-3)


def check_embed(scratch: Path) -> None:
    texts = [*prose()[:60], *MASKED, " ".join(prose()[:60])]
    expected: Tensor = SentenceTransformer(MINI).encode(texts, convert_to_tensor=True)
    for workers in "1", "8":
        lines = bert("embed", "--workers", workers, "--file", as_file(texts, scratch))
        found = torch.tensor([json.loads(line)["embedding"] for line in lines])
        report(f"{MINI}: largest error with --workers {workers}", float((found - expected).abs().max()), 1e-5)


def loads_whole(load: Callable[..., tuple[object, dict[str, Sequence[str]]]], folder: Path) -> None:
    _, found = load(folder, output_loading_info=True)
    report("weights that transformers misses or does not expect", sum(map(len, found.values())), 0)


def check_train(scratch: Path) -> None:
    out = scratch / "trained"
    data = as_file(prose()[:150], scratch)
    print(*bert("train", data, "--out", out, "--steps", "12", "--length", "32"), sep="\n")
    loads_whole(AutoModelForMaskedLM.from_pretrained, out)
    report("after training, largest error of a logit", logits_error(out), 1e-3)


def check_classify(scratch: Path) -> None:
    """Tells the manual's lines of C++ from the rest."""
    out, data = scratch / "classifier", scratch / "labelled.csv"
    code = [line for line in prose() if line.endswith(";") and line.startswith(" ")][:100]
    words = [line for line in prose() if line[0].isupper()][:100]
    with data.open("w", encoding="utf-16", newline="") as file:
        rows = [*((line, "code") for line in code), *((line, "prose") for line in words)]
        csv.writer(file, delimiter=";").writerows([("text", "label"), *rows])
    accuracy = float(bert("classify", data, "--model", MINI, "--out", out)[-1].split()[-1])
    report("share of held-out rows with the wrong label", 1 - accuracy, 0.15)
    loads_whole(AutoModelForSequenceClassification.from_pretrained, out)
    model, texts = AutoModelForSequenceClassification.from_pretrained(out), [*code[:4], *words[:4]]
    batch = AutoTokenizer.from_pretrained(out)(texts, padding=True, return_tensors="pt")
    chances, classes = model(**batch).logits.softmax(1).max(1)
    found = [line.split() for line in bert("predict", "--model", out, "--", *texts)]
    wrong = sum(label != model.config.id2label[int(k)] for (_, label), k in zip(found, classes, strict=True))
    report("labels that differ", wrong, 0)
    error = (torch.tensor([float(chance) for chance, _ in found]) - chances).abs().max()
    report("largest error of a probability, printed to 4 places", float(error), 1e-4)


CHECKS = {
    "tokens": check_tokens,
    "logits": check_logits,
    "embed": check_embed,
    "train": check_train,
    "classify": check_classify,
}


def main() -> None:
    if any(name not in CHECKS for name in sys.argv[1:]):
        sys.exit(__doc__)
    random.seed(0)
    with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or CHECKS:
            CHECKS[name](Path(scratch))


if __name__ == "__main__":
    main()
