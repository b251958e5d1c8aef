"""Renders a scene, classifies each frame with ResNet-50 and draws the result, all on the GPU.

It opens a window, or with --headless needs no display. Only --screenshot downloads pixels to the host.
"""

import argparse
import contextlib
import itertools
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import moderngl
import numpy as np
import onnx
import resnet50
from classify import SAMPLE_IMAGE_PATH, load_image
from PIL import Image, ImageDraw, ImageFont, ImageOps

from glbackend import FrameTransform, GLBackend, GLBackendError, InferenceSession

FRAME_SIZE, PREVIEW_SIZE, TOP_K = (960, 540), 160, 5
LABEL_SIZE, ATLAS_COLUMNS = (220, 24), 16
FULLSCREEN_VERTEX_SHADER = """#version 430
out vec2 uv;
void main() {
  uv = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
  gl_Position = vec4(2.0 * uv - 1.0, 0.0, 1.0);
}"""
TOP_K_MODEL = f"""<ir_version: 8, opset_import: ["": 17]>
top_k (float[1, count] logits) => (float[1, {TOP_K}] probabilities, int32[1, {TOP_K}] classes)
<int64[1] k = {{{TOP_K}}}> {{
  all_probabilities = Softmax(logits)
  probabilities, indices = TopK(all_probabilities, k)
  classes = Cast<to = 6>(indices)
}}"""


class LiveView:
    """An application that draws with moderngl, and runs a classifier in its render loop."""

    def __init__(self, context: moderngl.Context, model_path: Path, labels: Sequence[str], photo: Image.Image) -> None:
        # The application's own objects.
        self.context = context
        self.photo = context.texture(photo.size, 3, photo.tobytes())
        self.photo.build_mipmaps()
        self.label_atlas = create_label_atlas(context, labels)
        self.frame, self.preview = context.texture(FRAME_SIZE, 4), context.texture((PREVIEW_SIZE, PREVIEW_SIZE), 4)
        self.probabilities, self.classes = context.buffer(reserve=4 * TOP_K), context.buffer(reserve=4 * TOP_K)
        self.offscreen = context.framebuffer(self.frame)
        self.scene = create_fullscreen_pass(context, "live_scene.glsl", aspect=FRAME_SIZE[0] / FRAME_SIZE[1])
        self.overlay = create_fullscreen_pass(context, "live_overlay.glsl", frame=0, preview=1, label_atlas=2)

        # The same objects wrapped as tensors, without copies, and the models that use them.
        self.backend = backend = GLBackend.attach()
        self.frame_tensor, self.preview_tensor = backend.wrap(self.frame), backend.wrap(self.preview)
        self.results = {
            "probabilities": backend.wrap(self.probabilities, (1, TOP_K)),
            "classes": backend.wrap(self.classes, (1, TOP_K), np.int32),
        }
        input_size = (resnet50.IMAGE_SIZE, resnet50.IMAGE_SIZE)
        self.transform = FrameTransform(input_size, "crop", zoom=1.3, flip=True, mean=resnet50.MEAN, std=resnet50.STD)
        self.inverse_transform = FrameTransform(flip=True, mean=resnet50.MEAN, std=resnet50.STD)
        self.classifier = InferenceSession(model_path, backend=backend)
        self.top_k_session = InferenceSession(onnx.parser.parse_model(TOP_K_MODEL), backend=backend)

    def draw(self, seconds: float, screen: moderngl.Framebuffer) -> None:
        self.offscreen.use()
        self.photo.use(0)
        self.scene.program["time"] = seconds
        self.scene.render(vertices=3)

        pixels = self.transform.preprocess(self.frame_tensor)
        (logits,) = self.classifier.run(None, {self.classifier.get_inputs()[0].name: pixels}, as_tensors=True)
        self.top_k_session.run(None, {"logits": logits}, out=self.results)
        self.inverse_transform.postprocess(pixels, self.preview_tensor)

        screen.use()
        for unit, texture in enumerate((self.frame, self.preview, self.label_atlas)):
            texture.use(unit)
        self.probabilities.bind_to_storage_buffer(0)
        self.classes.bind_to_storage_buffer(1)
        self.overlay.render(vertices=3)


def create_fullscreen_pass(context: moderngl.Context, file_name: str, **uniforms: float) -> moderngl.VertexArray:
    constants = (
        f"const int TOP_K = {TOP_K}, ATLAS_COLUMNS = {ATLAS_COLUMNS};\nconst ivec2 LABEL_SIZE = ivec2{LABEL_SIZE};\n"
    )
    source = Path(__file__).with_name(file_name).read_text("utf-8")
    program = context.program(FULLSCREEN_VERTEX_SHADER, f"#version 430\n{constants}{source}")
    for name, value in uniforms.items():
        program[name] = value
    return context.vertex_array(program, [])


def create_label_atlas(context: moderngl.Context, labels: Sequence[str]) -> moderngl.Texture:
    """Render every label into one texture, so that a shader can draw the predicted ones without a download."""
    width, height = LABEL_SIZE
    row_count = math.ceil(len(labels) / ATLAS_COLUMNS)
    atlas = Image.new("L", (ATLAS_COLUMNS * width, row_count * height))
    font = ImageFont.load_default(16)
    for index, label in enumerate(labels):
        cell = Image.new("L", LABEL_SIZE)
        ImageDraw.Draw(cell).text((6, 2), label.partition(",")[0], 255, font)
        atlas.paste(cell, (index % ATLAS_COLUMNS * width, index // ATLAS_COLUMNS * height))
    return context.texture(atlas.size, 1, atlas.tobytes())


# A context, its target framebuffer, and a function that presents a frame and returns whether to continue.
Display = tuple[moderngl.Context, moderngl.Framebuffer, Callable[[], bool]]


@contextlib.contextmanager
def open_window() -> Iterator[Display]:
    import glfw

    if not glfw.init():
        sys.exit("error: there is no display; use --headless")
    try:
        glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 4)
        glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
        glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
        glfw.window_hint(glfw.RESIZABLE, False)
        glfw.window_hint(glfw.SCALE_FRAMEBUFFER, False)
        if not (window := glfw.create_window(*FRAME_SIZE, "glbackend", None, None)):
            sys.exit("error: cannot open a window with OpenGL 4.3")
        glfw.make_context_current(window)

        def present_frame() -> bool:
            glfw.swap_buffers(window)
            glfw.poll_events()
            return not glfw.window_should_close(window)

        context = moderngl.create_context()
        yield context, context.screen, present_frame
    finally:
        glfw.terminate()


@contextlib.contextmanager
def open_headless() -> Iterator[Display]:
    device = min(GLBackend.devices(), key=lambda device: device.software)
    egl = {"backend": "egl", "libgl": "libEGL.so.1", "libegl": "libEGL.so.1", "device_index": device.index}
    context = moderngl.create_context(430, standalone=True, **(egl if sys.platform == "linux" else {}))
    try:
        yield context, context.simple_framebuffer(FRAME_SIZE), lambda: True
    finally:
        context.release()


def run_render_loop(view: LiveView, display: Display, max_frames: int | None, screenshot_path: Path | None) -> None:
    context, screen, present_frame = display
    view.draw(0, screen)  # the first frame compiles the shaders
    context.finish()
    start_time = time.perf_counter()
    for frame_count in itertools.count(1):
        view.draw(time.perf_counter() - start_time, screen)
        if frame_count == max_frames or not present_frame():
            break
    context.finish()
    print(f"{frame_count / (time.perf_counter() - start_time):.1f} frames per second on {view.backend.device.name}")
    if screenshot_path:
        view.draw(0.6, screen)
        ImageOps.flip(Image.frombytes("RGB", FRAME_SIZE, screen.read())).save(screenshot_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, default=SAMPLE_IMAGE_PATH)
    parser.add_argument("--headless", action="store_true")
    parser.add_argument("--frames", type=int, help="default: until the window is closed, or 10 with --headless")
    parser.add_argument("--screenshot", type=Path)
    parser.add_argument("--model", type=Path, help="another classifier of up to 1,000 classes")
    arguments = parser.parse_args()
    max_frames = arguments.frames or (10 if arguments.headless else None)
    try:
        photo, model_path = load_image(arguments.photo), arguments.model or resnet50.get_model_path()
        labels = [f"class {index}" for index in range(1000)] if arguments.model else resnet50.load_labels()
        with (open_headless if arguments.headless else open_window)() as display:
            view = LiveView(display[0], model_path, labels, photo)
            with view.backend:
                run_render_loop(view, display, max_frames, arguments.screenshot)
    except (GLBackendError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
