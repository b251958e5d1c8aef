import recover_cube_map
from PIL import Image


def test_descent_recovers_the_texels_and_draws_them(tmp_path):
    output_path = tmp_path / "cube_map.png"
    assert recover_cube_map.main(["--side", "12", "--steps", "1", "--output", str(output_path)]) > 0.1
    assert recover_cube_map.main(["--side", "12", "--steps", "60", "--output", str(output_path)]) < 1e-3
    with Image.open(output_path) as image:
        assert image.width > image.height > 0
