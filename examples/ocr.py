"""Recognises the text in an image with RapidOCR, whose three models run on glbackend, and draws the boxes.

python examples/ocr.py [IMAGE] [--output ocr.png]
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from rapidocr import RapidOCR
from rapidocr.inference_engine.onnxruntime import main as engine

from glbackend import InferenceSession

SAMPLE_LINES = [
    "Harbour Ferry Timetable",
    "Boats leave the north pier every 20 minutes.",
    "The first crossing is at 06:40, the last at 23:15.",
    "Bicycles and dogs travel free of charge.",
]
BOX_COLOUR = (0, 110, 220)


def render_sample_page() -> Image.Image:
    """Return a page of `SAMPLE_LINES`, slightly rotated like a scan."""
    page = Image.new("RGB", (720, 300), "ivory")
    for index, line in enumerate(SAMPLE_LINES):
        font = ImageFont.load_default(26 if index else 38)
        ImageDraw.Draw(page).text((50, 50 + 56 * index if index else 36), line, "black", font)
    return page.rotate(2, Image.Resampling.BICUBIC, fillcolor="ivory")


def recognize_text(
    image: Image.Image, make_session: Callable = InferenceSession
) -> list[tuple[np.ndarray, str, float]]:
    """Return the box corners, the text and the confidence of each line."""
    # RapidOCR checks the class of a session that it is given, so replace the class itself.
    with mock.patch.object(engine, "InferenceSession", make_session):
        result = RapidOCR(params={"Global.log_level": "error"})(image)
    return list(zip(result.boxes, result.txts, result.scores, strict=True)) if result.txts else []


def draw_boxes(image: Image.Image, lines: list[tuple[np.ndarray, str, float]]) -> Image.Image:
    image = image.copy()
    draw, font_size = ImageDraw.Draw(image, "RGBA"), max(12, max(image.size) // 50)
    for line_number, (corners, _, _) in enumerate(lines, 1):
        draw.polygon([tuple(corner) for corner in corners.tolist()], (*BOX_COLOUR, 28), BOX_COLOUR)
        left_midpoint = (corners[0] + corners[3]) / 2
        label_xy = (max(left_midpoint[0] - 5, font_size), left_midpoint[1])
        draw.text(label_xy, str(line_number), BOX_COLOUR, ImageFont.load_default(font_size), anchor="rm")
    return image


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image", nargs="?", type=Path, help="an image file (default: a rendered sample page)")
    parser.add_argument("--output", type=Path, default=Path("ocr.png"))
    arguments = parser.parse_args(argv)
    try:
        image = ImageOps.exif_transpose(Image.open(arguments.image)) if arguments.image else render_sample_page()
    except OSError as error:
        parser.error(str(error))
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")

    lines = recognize_text(image)
    for line_number, (_, text, score) in enumerate(lines, 1):
        print(f"{line_number:3}  {score:.2f}  {text}")
    draw_boxes(image, lines).save(arguments.output)
    print(f"Drew {len(lines)} boxes in {arguments.output}")


if __name__ == "__main__":
    main()
