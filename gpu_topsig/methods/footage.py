"""The parameters that the methods which read video share."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpu_topsig.methods.parameters import Parameters, Settings, parameter
from gpu_topsig.readers.excerpts import LEAST_QUALITY, Excerpt

LAST_FRAME = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class FootageParameters(Parameters):
    """Which frames are read, how the person is found in a video, and how good the masks must be."""

    start: int = parameter(0, "The first frame to read, counting from 0.", within=(0, LAST_FRAME))
    stop: int | None = parameter(None, "The frame to stop before. By default all are read.", within=(1, LAST_FRAME))
    segmenter: str = parameter(
        "",
        "What finds the person in a video: a .tflite or .onnx model file or, in Python, a function from an RGB "
        "picture to its mask. By default the person is what differs from the scene.",
    )
    least_quality: int = parameter(
        LEAST_QUALITY, "The quality, out of 100, below which a sequence is refused.", within=(0, 100)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.excerpt  # which checks itself

    @classmethod
    def coerce(cls, settings: Mapping[str, object]) -> Settings:
        """As for any parameters, but a segmenter in `settings` becomes a name that ends in its hash."""
        coerced = super().coerce({name: value for name, value in settings.items() if name != "segmenter"})
        if settings.get("segmenter") == "":
            coerced["segmenter"] = ""
        elif "segmenter" in settings:
            from gpu_topsig.readers.video.segmenters import name_segmenter  # late, since it brings in OpenCV

            coerced["segmenter"] = name_segmenter(settings["segmenter"])
        return coerced

    @property
    def excerpt(self) -> Excerpt:
        """What to look at."""
        return Excerpt(self.start, self.stop)
