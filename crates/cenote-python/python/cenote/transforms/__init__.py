"""The steps that a loader applies to a column's samples, on its own threads.

    view.loader(transforms={"image": [T.RandomResizedCrop(224), T.Flip()]})

Those for images have the meaning that torchvision gives them. Boxes, masks, polygons and points
move with their image. A plain function is a transform too, and so is text as `cenote stream`
takes it, such as `"normalize:imagenet"`.
"""

from cenote.transforms._arrays import (
    ChannelsFirst,
    Clip,
    DType,
    Mono,
    Normalize,
    RandomClip,
    RandomWindow,
    Resample,
    ToFloat,
    Window,
)
from cenote.transforms._base import Transform
from cenote.transforms._choice import (
    OneOf,
    RandAugment,
    RandomApply,
    TimmRandAugment,
    TrivialAugment,
    TrivialAugmentWide,
)
from cenote.transforms._colour import (
    ColorJitter,
    GaussianBlur,
    HSVJitter,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomErasing,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from cenote.transforms._function import Map, SampleInfo
from cenote.transforms._geometry import (
    CenterCrop,
    Flip,
    Letterbox,
    Pad,
    RandomAffine,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomRotation,
    RandomShortestSize,
    RandomVerticalFlip,
    Resize,
    ScaleJitter,
)
from cenote.transforms._rows import CutMix, DropObjects, MixUp, Mosaic, Views

__all__ = [
    "CenterCrop",
    "ChannelsFirst",
    "Clip",
    "ColorJitter",
    "CutMix",
    "DType",
    "DropObjects",
    "Flip",
    "GaussianBlur",
    "HSVJitter",
    "Letterbox",
    "Map",
    "MixUp",
    "Mono",
    "Mosaic",
    "Normalize",
    "OneOf",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomClip",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomWindow",
    "Resample",
    "Resize",
    "SampleInfo",
    "ScaleJitter",
    "TimmRandAugment",
    "ToFloat",
    "Transform",
    "TrivialAugment",
    "TrivialAugmentWide",
    "Views",
    "Window",
]
