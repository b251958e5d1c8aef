"""Recovers a cube map from views rendered inside it, by gradient descent on the GPU.

python examples/recover_cube_map.py --output cube_map.png
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rich.progress import Progress, TextColumn

from glbackend import GLBackend, Tensor
from glbackend import functional as F

BORDER = "seamless"
PANORAMA_SHAPE = (384, 768)


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def get_pixel_centres(count: int) -> np.ndarray:
    """Return the centres of `count` pixels that span [-1, 1]."""
    return (2 * np.arange(count) + 1) / count - 1


def make_target_cube_map(face_size: int) -> np.ndarray:
    """Return a cube map [1,6,face_size,face_size,3] of a sky, a sun, a ring of balloons and a tiled floor."""
    u, v = np.meshgrid(get_pixel_centres(face_size), get_pixel_centres(face_size))
    ones = np.ones_like(u)
    faces = [(ones, -v, -u), (-ones, -v, u), (u, ones, v), (u, -ones, -v), (u, -v, ones), (-u, -v, -ones)]
    rays = normalize_vectors(np.moveaxis(np.array(faces), 1, -1))
    height = rays[..., 1:2]
    haze = np.array([0.95, 0.85, 0.75])
    sky = haze + (np.array([0.15, 0.35, 0.8]) - haze) * np.sqrt(height.clip(0))
    tiles = np.floor(1.5 * rays[..., ::2] / np.minimum(height, -1e-3)).sum(-1, keepdims=True) % 2
    floor = haze + (np.where(tiles, [0.85, 0.8, 0.7], [0.2, 0.25, 0.3]) - haze) * (-3 * height).clip(0, 1)
    target_cube = np.where(height > 0, sky, floor)
    target_cube += np.exp(300 * (rays @ normalize_vectors(np.array([0.3, 0.8, 0.6])) - 1))[..., None]
    for angle in np.linspace(0, 2 * np.pi, 9, endpoint=False):
        cosine = rays @ normalize_vectors(np.array([np.sin(angle), 0.3 + 0.15 * np.sin(4 * angle), np.cos(angle)]))
        colour = 0.55 + 0.45 * np.cos(angle + np.array([0, 2.1, 4.2]))
        shading = np.sqrt(((cosine - 0.985) / 0.015).clip(0))[..., None]
        target_cube = np.where(shading > 0, colour * (0.4 + 0.6 * shading), target_cube)
    return target_cube.clip(0, 1).astype(np.float32)[None]


def make_camera_rays(view_count: int, image_size: int) -> np.ndarray:
    """Return directions [view_count,image_size,image_size,3] for 90° cameras that point along a Fibonacci spiral."""
    height, azimuth = get_pixel_centres(view_count), np.arange(view_count) * np.pi * (3 - np.sqrt(5))
    radius = np.sqrt(1 - height**2)
    forward = np.stack([radius * np.sin(azimuth), height, radius * np.cos(azimuth)], -1)[:, None, None]
    right = normalize_vectors(np.cross([0, 1, 0], forward))
    u, v = np.meshgrid(get_pixel_centres(image_size), get_pixel_centres(image_size))
    return (forward + u[..., None] * right + v[..., None] * np.cross(right, forward)).astype(np.float32)


def render_panorama(cube: Tensor) -> np.ndarray:
    longitude, latitude = np.meshgrid(
        np.pi * get_pixel_centres(PANORAMA_SHAPE[1]), -np.pi / 2 * get_pixel_centres(PANORAMA_SHAPE[0])
    )
    rays = np.stack([np.cos(latitude) * np.sin(longitude), np.sin(latitude), np.cos(latitude) * np.cos(longitude)], -1)
    return F.sample(cube, cube.backend.tensor(rays.astype(np.float32)[None]), border=BORDER).numpy()[0]


def recover_cube_map(cube: Tensor, target_views: Tensor, rays: Tensor, step_count: int) -> Tensor:
    """Minimise the squared error between `target_views` and renderings of the cube map, starting from `cube`."""
    backend, shape = cube.backend, cube.shape
    # Dividing by each texel's total sampling weight gives it a step size that is large, yet stable.
    coverage = F.sample_grad(backend.tensor(np.ones(target_views.shape, np.float32)), rays, shape, border=BORDER)
    step_sizes = 1.8 / (coverage + 1e-6)

    @backend.compile
    def run_descent_step(cube: Tensor, target_views: Tensor, rays: Tensor, step_sizes: Tensor) -> tuple[Tensor, Tensor]:
        error = F.sample(cube, rays, border=BORDER) - target_views
        return cube - step_sizes * F.sample_grad(error, rays, shape, border=BORDER), F.mean(F.square(error))

    with Progress(*Progress.get_default_columns(), TextColumn("loss {task.fields[loss]:.1e}")) as progress:
        task = progress.add_task("Recovering", total=step_count, loss=np.nan)
        for step in range(1, step_count + 1):
            cube, loss = run_descent_step(cube, target_views, rays, step_sizes)
            if step % 5 == 0 or step == step_count:  # reading the loss waits for the device
                progress.update(task, completed=step, loss=float(loss.numpy()))
    return cube


def make_figure(panels: dict[str, np.ndarray]) -> Image.Image:
    """Arrange four images, keyed by title, in a 2 × 2 grid."""
    height, width = PANORAMA_SHAPE
    figure = Image.new("RGB", (2 * width + 30, 2 * height + 90), "white")
    for index, (title, panel) in enumerate(panels.items()):
        left, top = 10 + index % 2 * (width + 10), 40 + index // 2 * (height + 40)
        figure.paste(Image.fromarray(np.uint8(255 * panel.clip(0, 1) + 0.5)).resize((width, height)), (left, top))
        ImageDraw.Draw(figure).text((left, top - 28), title, "black", ImageFont.load_default(20))
    return figure


def main(argv: list[str] | None = None) -> float:
    """Return the root mean square error of the recovered texels."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=96, help="texels along the edge of a face")
    parser.add_argument("--views", type=int, default=24, help="the number of rendered views, at least 8")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--output", type=Path, default=Path("cube_map.png"))
    arguments = parser.parse_args(argv)
    if arguments.views < 8 or min(arguments.side, arguments.steps) < 1:
        parser.error(
            f"expected --views >= 8, --side >= 1 and --steps >= 1, "
            f"got {arguments.views}, {arguments.side} and {arguments.steps}"
        )

    with GLBackend() as backend:
        target_cube = backend.tensor(make_target_cube_map(arguments.side))
        rays = backend.tensor(make_camera_rays(arguments.views, arguments.side * 3 // 2))  # finer than the texels
        target_views = F.sample(target_cube, rays, border=BORDER)
        initial_cube = backend.tensor(np.random.default_rng(0).random(target_cube.shape, np.float32))
        recovered_cube = recover_cube_map(initial_cube, target_views, rays, arguments.steps)
        error = float(F.sqrt(F.mean(F.square(recovered_cube - target_cube))).numpy())
        sample_views = target_views.numpy()[np.linspace(0, arguments.views - 1, 8).astype(int)]
        panels = {
            "Before": render_panorama(initial_cube),
            f"After {arguments.steps} steps": render_panorama(recovered_cube),
            f"8 of the {arguments.views} views": np.vstack([np.hstack(sample_views[4:]), np.hstack(sample_views[:4])]),
            "The true cube map": render_panorama(target_cube),
        }
    make_figure(panels).save(arguments.output)
    print(f"The root mean square error of the texels is {error:.4f}. Wrote {arguments.output}.")
    return error


if __name__ == "__main__":
    main()
