"""Architectures that torchvision lacks."""

import itertools

import torch
from torch import Tensor, nn


def _make_conv_block(
    in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1, activation: type = nn.SiLU
) -> nn.Module:
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), activation())


class UNet(nn.Module):
    """Ronneberger's, at half its width, with padding and BatchNorm."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512), classes: int = 2) -> None:
        super().__init__()

        def make_double_conv(in_channels: int, out_channels: int) -> nn.Module:
            return nn.Sequential(
                _make_conv_block(in_channels, out_channels, 3, 1, nn.ReLU),
                _make_conv_block(out_channels, out_channels, 3, 1, nn.ReLU),
            )

        self.down = nn.ModuleList(make_double_conv(*pair) for pair in itertools.pairwise((3, *widths)))
        self.upsample = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.up = nn.ModuleList(make_double_conv(2 * width, width) for width in widths[-2::-1])
        self.classifier = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down[:-1]:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for upsample, up in zip(self.upsample, self.up, strict=True):
            x = up(torch.cat([skips.pop(), upsample(x)], 1))
        return self.classifier(x)


class _CrossStagePartial(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        self.half_width, self.residual = out_channels // 2, residual
        self.input_conv, self.output_conv = (
            _make_conv_block(in_channels, out_channels),
            _make_conv_block((2 + depth) * self.half_width, out_channels),
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(*(_make_conv_block(self.half_width, self.half_width, 3) for _ in range(2)))
            for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.input_conv(x).split(self.half_width, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.residual else block(parts[-1]))
        return self.output_conv(torch.cat(parts, 1))


class Detector(nn.Module):
    """The layers of YOLOv8n, up to the boxes and scores that go into non-maximum suppression."""

    BINS, CLASSES = 16, 80

    def __init__(self) -> None:
        super().__init__()

        def make_stage(width: int, depth: int) -> nn.Module:
            return nn.Sequential(
                _make_conv_block(width // 2, width, 3, 2), _CrossStagePartial(width, width, depth, residual=True)
            )

        def make_head(in_channels: int, width: int) -> nn.Module:
            return nn.Sequential(
                _make_conv_block(in_channels, width, 3), _make_conv_block(width, width, 3), nn.Conv2d(width, width, 1)
            )

        self.fine = nn.Sequential(_make_conv_block(3, 16, 3, 2), make_stage(32, 1), make_stage(64, 2))
        self.middle, self.coarse = make_stage(128, 2), nn.Sequential(make_stage(256, 1), _make_conv_block(256, 128))
        self.pooled = _make_conv_block(512, 256)
        self.merge = nn.ModuleList(
            _CrossStagePartial(*widths) for widths in [(384, 128), (192, 64), (192, 128), (384, 256)]
        )
        self.downsample = nn.ModuleList(_make_conv_block(width, width, 3, 2) for width in (64, 128))
        self.boxes = nn.ModuleList(make_head(width, 4 * self.BINS) for width in (64, 128, 256))
        self.scores = nn.ModuleList(make_head(width, self.CLASSES) for width in (64, 128, 256))
        self.expectation = nn.Conv2d(self.BINS, 1, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        levels = self._compute_pyramid(x)
        heads = [
            torch.cat([box(y), score(y)], 1) for y, box, score in zip(levels, self.boxes, self.scores, strict=True)
        ]
        bins, scores = torch.cat([y.flatten(2) for y in heads], 2).split([4 * self.BINS, self.CLASSES], 1)
        bins = bins.unflatten(1, (4, self.BINS)).transpose(1, 2).softmax(1)
        top_left, bottom_right = self.expectation(bins).flatten(1, 2).split(2, 1)
        return torch.cat([(bottom_right - top_left) / 2, bottom_right + top_left, scores.sigmoid()], 1)

    def _compute_pyramid(self, x: Tensor) -> list[Tensor]:
        middle = self.middle(fine := self.fine(x))
        pools = [self.coarse(middle)]
        for _ in range(3):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        coarse = self.pooled(torch.cat(pools, 1))
        middle = self.merge[0](torch.cat([nn.functional.interpolate(coarse, scale_factor=2), middle], 1))
        fine = self.merge[1](torch.cat([nn.functional.interpolate(middle, scale_factor=2), fine], 1))
        middle = self.merge[2](torch.cat([self.downsample[0](fine), middle], 1))
        return [fine, middle, self.merge[3](torch.cat([self.downsample[1](middle), coarse], 1))]


class SuperResolution(nn.Module):
    """Real-ESRGAN's compact network, which upscales by a factor of four."""

    def __init__(self, width: int = 64, depth: int = 16, scale: int = 4) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for in_channels in [3] + [width] * depth:
            layers += [conv := nn.Conv2d(in_channels, width, 3, padding=1), nn.PReLU(width)]
            nn.init.kaiming_normal_(conv.weight, 0.25)  # otherwise activations vanish before the last layer
        self.body = nn.Sequential(*layers, nn.Conv2d(width, 3 * scale**2, 3, padding=1), nn.PixelShuffle(scale))
        self.scale = scale

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + nn.functional.interpolate(x, scale_factor=self.scale)


class Transcriber(nn.Module):
    """A speech recogniser: a convolution over frames of a spectrum, and two bidirectional LSTM layers."""

    def __init__(self, band_count: int = 80, hidden_size: int = 320, vocabulary_size: int = 29) -> None:
        super().__init__()
        self.frontend = nn.Conv1d(band_count, hidden_size, 5, 2, 2)
        self.recurrent = nn.LSTM(hidden_size, hidden_size, 2, bidirectional=True)
        self.classifier = nn.Linear(2 * hidden_size, vocabulary_size)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.recurrent(self.frontend(x).relu().permute(2, 0, 1))[0])
