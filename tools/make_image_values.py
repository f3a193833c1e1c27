"""Usage: tools/python tools/make_image_values.py

Writes tests/data/images.safetensors for tests/examples/: tiny PNG and JPEG files of many kinds, as "file.NAME", each
with the pixels that Pillow shows, as "pixels.NAME", and what torchvision's Resize and CenterCrop make of one of them.
"""

from io import BytesIO
from pathlib import Path

import torch
from PIL import Image, ImageOps
from safetensors.torch import save_file
from torch import Tensor
from torchvision.transforms import functional

ROOT = Path(__file__).resolve().parent.parent
ORIENTATION_TAG = 0x112


def as_bytes(data: bytes) -> Tensor:
    return torch.tensor(list(data), dtype=torch.uint8)


def encoded(image: Image.Image, kind: str, **options: object) -> bytes:
    file = BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def turned(code: int) -> bytes:
    exif = Image.Exif()
    exif.endian = "<" if code % 2 else ">"
    exif[0x10F], exif[ORIENTATION_TAG] = "a maker", code
    return bytes(exif.tobytes())


def shown(file: bytes) -> Tensor:
    image = ImageOps.exif_transpose(Image.open(BytesIO(file)))
    if image.mode == "I;16":  # Pillow would clip it to 8 bits, rather than scale it
        image = Image.frombytes("L", image.size, image.tobytes()[1::2])
    white = Image.new("RGBA", image.size, "white")
    return functional.pil_to_tensor(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


def main() -> None:
    torch.manual_seed(0)
    rgba = functional.to_pil_image(torch.randint(256, (4, 5, 7), dtype=torch.uint8))
    rgb, noise = rgba.convert("RGB"), functional.to_pil_image(torch.randint(256, (3, 17, 29), dtype=torch.uint8))
    jpeg = {"subsampling": 0, "optimize": True}
    files = {f"{mode}.png": encoded(rgba.convert(mode), "PNG") for mode in ("1", "L", "LA", "RGB", "RGBA")}
    files["palette.png"] = encoded(rgb.quantize(8), "PNG", transparency=3)
    files["16.png"] = encoded(Image.frombytes("I;16", (7, 5), rgba.convert("LA").tobytes()), "PNG")
    files["turned.png"] = encoded(rgb, "PNG", exif=turned(6))
    files["noise.png"] = encoded(noise, "PNG")
    files |= {f"{mode}.jpg": encoded(rgb.convert(mode), "JPEG", **jpeg) for mode in ("L", "RGB", "CMYK")}
    files["progressive.jpg"] = encoded(rgb, "JPEG", progressive=True, **jpeg)
    files |= {f"turned{code}.jpg": encoded(rgb, "JPEG", exif=turned(code), **jpeg) for code in range(1, 9)}

    values = {f"file.{name}": as_bytes(file) for name, file in files.items()}
    values |= {f"pixels.{name}": shown(file) for name, file in files.items()}
    for shorter, side in (6, 6), (9, 4), (24, 20):
        scaled = functional.resize(noise, shorter, functional.InterpolationMode.BICUBIC)
        values[f"resized.{shorter}.{side}"] = functional.pil_to_tensor(functional.center_crop(scaled, side))
    save_file({name: value.contiguous() for name, value in values.items()}, ROOT / "tests/data/images.safetensors")


if __name__ == "__main__":
    main()
