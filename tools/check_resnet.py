"""Usage: tools/python tools/check_resnet.py [--model NAME] [IMAGE...]

Checks that `tools/run moco classify` gives timm's logits to 1e-3, where each side decodes, scales and crops the file
itself. It downloads the model, so it is not among the tests. With no images, it draws some.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import timm
import torch
from PIL import Image
from torchvision.transforms.functional import to_pil_image

RUN = Path(__file__).resolve().parent / "run"
TOLERANCE = 1e-3


def drawn_images(folder: Path) -> list[Path]:
    """One to shrink, one to enlarge, and one that needs only its crop."""
    torch.manual_seed(0)
    paths = []
    for height, width in (480, 640), (150, 101), (235, 301):
        patches = torch.nn.functional.interpolate(torch.rand(1, 3, 6, 7), (height, width), mode="bilinear")[0]
        paths.append(folder / f"{height}x{width}.png")
        to_pil_image(0.8 * patches + 0.2 * torch.rand(3, height, width)).save(paths[-1])
    return paths


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("images", nargs="*", type=Path)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k")
    parser.add_argument("--program", help="a moco that is built already")
    args = parser.parse_args()
    model = timm.create_model(f"hf-hub:{args.model}", pretrained=True).eval().requires_grad_(False)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    program = [args.program] if args.program else [str(RUN), "moco"]

    def difference(path: Path) -> float:
        expected = model(transform(Image.open(path).convert("RGB"))[None])[0]
        command = [*program, "classify", str(path), "--model", args.model, "--top", str(len(expected))]
        rows = [line.split() for line in subprocess.check_output(command, text=True).splitlines()[1:]]
        logits = {int(row[0]): float(row[2]) for row in rows}
        return float((torch.tensor([logits[k] for k in range(len(expected))]) - expected).abs().max())

    errors = []
    with tempfile.TemporaryDirectory() as scratch:
        for path in args.images or drawn_images(Path(scratch)):
            errors.append(difference(path))
            print(f"{path.name}: logits differ by up to {errors[-1]:.1e}")
    if not all(error <= TOLERANCE for error in errors):
        sys.exit(f"That is more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
