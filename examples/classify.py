"""Classifies a photo with ResNet-50, and prints the top five classes and the latency."""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import resnet50
from PIL import Image, ImageOps

from glbackend import GLBackend, GLBackendError, InferenceSession

SAMPLE_IMAGE_PATH = Path(__file__).parent / "data" / "coffee.jpg"


def load_image(path: Path) -> Image.Image:
    """Return the image at `path` as RGB, in its EXIF orientation."""
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode.startswith("I"):  # Pillow would clip 16-bit greyscale values, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


def classify_image(image: Image.Image, device: str | None) -> None:
    feeds = {"pixel_values": resnet50.preprocess_image(image)}
    with GLBackend(device) as backend:
        session = InferenceSession(resnet50.get_model_path(), backend=backend)
        (logits,) = session.run(None, feeds)  # the first run compiles the shaders
        latencies = []
        deadline = time.perf_counter() + 1  # a GPU needs steady load to reach its full clock rate
        while (start_time := time.perf_counter()) < deadline:
            session.run(None, feeds)
            latencies.append(time.perf_counter() - start_time)

    probabilities = np.exp(logits[0] - logits.max())
    probabilities /= probabilities.sum()
    labels = resnet50.load_labels()
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:6.1%}  {labels[index]}")
    print(f"device:  {backend.device.name}")
    print(f"latency: {statistics.median(latencies) * 1e3:.2f} ms (median of {len(latencies)} runs)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "photo", nargs="?", type=Path, default=SAMPLE_IMAGE_PATH, help="an image file (default: a sample)"
    )
    parser.add_argument("--device", help="a substring of a device's name")
    arguments = parser.parse_args()
    try:
        classify_image(load_image(arguments.photo), arguments.device)
    except (GLBackendError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
