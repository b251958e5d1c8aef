"""Classifies a directory of images with Ray Data, with one actor for each device."""

import argparse
import os
import pickle
import site
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import ray
import resnet50
from classify import SAMPLE_IMAGE_PATH, load_image
from PIL import Image, ImageOps

from glbackend import FrameTransform, GLBackend, InferenceSession, set_default_backend


def get_device_indices() -> list[int]:
    """Return the indices of the GPUs or, if there are none, of the first software renderer."""
    devices = GLBackend.devices()
    return [device.index for device in devices if not device.software] or [devices[0].index]


class ActorCounter:
    """Assigns consecutive indices to the actors of each node, since OpenGL ignores Ray's CUDA_VISIBLE_DEVICES."""

    def __init__(self) -> None:
        self.counts_by_node: Counter[str] = Counter()

    def allocate_index(self, node_id: str) -> int:
        self.counts_by_node[node_id] += 1
        return self.counts_by_node[node_id] - 1


class Classifier:
    def __init__(self, pickled_session: bytes, actor_counter: ray.actor.ActorHandle) -> None:
        device_indices = get_device_indices()
        actor_index = ray.get(actor_counter.allocate_index.remote(ray.get_runtime_context().get_node_id()))
        set_default_backend(GLBackend(device_indices[actor_index % len(device_indices)]))
        self.session = pickle.loads(pickled_session)  # opens the model's file on the default backend
        self.transform = FrameTransform(mean=resnet50.MEAN, std=resnet50.STD)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        # Upload uint8 and normalise on the device: float32 would be four times the data.
        pixels = self.transform.preprocess(self.session.backend.tensor(batch["frame"]))
        (logits,) = self.session.run(None, {self.session.get_inputs()[0].name: pixels})
        return {"path": batch["path"], "class_index": logits.argmax(axis=1)}


def decode_image(row: dict[str, str]) -> dict[str, object]:
    image = ImageOps.fit(load_image(Path(row["path"])), (resnet50.IMAGE_SIZE, resnet50.IMAGE_SIZE))
    return {**row, "frame": np.asarray(image)}


def classify_images(session: InferenceSession, paths: list[Path], actor_count: int) -> dict[str, int]:
    actor_counter = ray.remote(num_cpus=0)(ActorCounter).remote()
    frames = ray.data.from_items([{"path": str(path.absolute())} for path in paths]).map(decode_image)
    results = frames.map_batches(
        Classifier,
        fn_constructor_args=(pickle.dumps(session), actor_counter),
        compute=ray.data.ActorPoolStrategy(size=actor_count),
        batch_size=16,
        num_cpus=0,
    )
    return {row["path"]: int(row["class_index"]) for row in results.iter_rows()}


def start_private_ray(home_directory: Path) -> None:
    """Start a Ray instance that listens on loopback and contacts no other host."""
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # importing Ray has already read the first of these
    # Even with its statistics off, Ray queries the clouds' metadata addresses unless it finds this file in $HOME.
    (home_directory / "ray_bootstrap_config.yaml").write_text("{}")
    cache_directory = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    with mock.patch.dict(
        os.environ, HOME=str(home_directory), PYTHONUSERBASE=site.getuserbase(), XDG_CACHE_HOME=cache_directory
    ):
        ray.init("local", include_dashboard=False, object_store_memory=2**29)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, default=SAMPLE_IMAGE_PATH.parent)
    parser.add_argument("--model", type=Path, help="an ImageNet-style classifier (default: ResNet-50)")
    parser.add_argument(
        "--address", help="the address of a Ray cluster with a shared file system (default: a local instance)"
    )
    parser.add_argument("--actors", type=int, help="default: one for each device of this machine")
    arguments = parser.parse_args()
    paths = sorted(
        path for path in arguments.directory.rglob("*") if path.suffix.lower() in Image.registered_extensions()
    )
    if not paths:
        parser.error(f"found no image files in {arguments.directory}")
    session = InferenceSession(arguments.model or resnet50.get_model_path())
    labels = None if arguments.model else resnet50.load_labels()
    with tempfile.TemporaryDirectory() as home_directory:
        if arguments.address:
            ray.init(arguments.address, runtime_env={"working_dir": str(Path(__file__).parent)})
        else:
            start_private_ray(Path(home_directory))
        try:
            results = classify_images(session, paths, arguments.actors or len(get_device_indices()))
        finally:
            ray.shutdown()
    for path, class_index in sorted(results.items()):
        print(f"{path}\t{labels[class_index] if labels else class_index}")


if __name__ == "__main__":
    main()
