"""Export image classifiers to .tflite, in an order that a seed fixes, for `models.py` to time."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import keras
import litert_torch
import tensorflow as tf
import timm
import torch
import torchvision
from ai_edge_quantizer import quantizer, recipe

KINDS = ("f32", "dynamic", "int8")
LIBRARIES = ("timm", "timm", "timm", "torchvision", "keras")
TORCHVISION = ["convnext_tiny", "densenet121", "efficientnet_v2_s", "googlenet", "mnasnet1_0", "regnet_y_400mf"]
TORCHVISION += ["resnext50_32x4d", "squeezenet1_1"]
KERAS = ["ConvNeXtTiny", "DenseNet121", "EfficientNetV2B0", "InceptionResNetV2", "InceptionV3", "NASNetMobile"]
KERAS += ["ResNet50V2", "Xception"]
MOST_PARAMETERS = 20e6
LARGEST_SIDE = 256
CALIBRATION_IMAGES = 4


def shuffled(names: Sequence[str], seed: int) -> list[str]:
    return random.Random(seed).sample(sorted(names), len(names))


def is_small(name: str) -> bool:
    if timm.get_pretrained_cfg(name).input_size[-1] > LARGEST_SIDE:
        return False
    with torch.device("meta"):
        return bool(sum(each.numel() for each in timm.create_model(name).parameters()) <= MOST_PARAMETERS)


def one_of_each_timm_family(seed: int) -> Iterator[str]:
    for family in shuffled(timm.list_modules(), seed):
        published = timm.list_models(module=family, pretrained=True, exclude_filters="test_*")
        names = shuffled(list({name.split(".")[0] for name in published}), seed)
        yield from itertools.islice(filter(is_small, names), 1)


@torch.no_grad()
def from_torch(model: Any, shape: Sequence[int], kind: str) -> bytes:
    images = torch.rand(CALIBRATION_IMAGES, *shape)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d | torch.nn.BatchNorm1d):
            # The last scale of a residual branch starts at zero, which would let an engine skip the branch.
            module.weight.uniform_(0.5, 1.5)
            module.momentum = None
    model.train()(images)
    content = litert_torch.convert(model.eval(), (images[:1],)).model_content()
    if kind == "f32":
        return bytes(content)
    if kind == "dynamic":
        return bytes(quantizer.Quantizer(bytearray(content), recipe.dynamic_wi8_afp32()).quantize().quantized_model)
    tool = quantizer.Quantizer(bytearray(content), recipe.static_wi8_ai8())
    ranges = tool.calibrate({"serving_default": [{"args_0": image[None].numpy()} for image in images]}, num_threads=1)
    return bytes(tool.quantize(ranges).quantized_model)


def from_keras(name: str, kind: str) -> bytes:
    model = getattr(keras.applications, name)(weights=None)
    images = keras.random.uniform((CALIBRATION_IMAGES, *model.input_shape[1:]))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
    model(images, training=True)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [] if kind == "f32" else [tf.lite.Optimize.DEFAULT]
    if kind == "int8":
        converter.representative_dataset = lambda: ([image[None]] for image in images)
    return bytes(converter.convert())


EXPORTERS: dict[str, Callable[[str, str], bytes]] = {
    "timm": lambda name, kind: from_torch(timm.create_model(name), timm.get_pretrained_cfg(name).input_size, kind),
    "torchvision": lambda name, kind: from_torch(torchvision.models.get_model(name), (3, 224, 224), kind),
    "keras": from_keras,
}


@click.command(context_settings={"show_default": True})
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--seed", default=0)
@click.option("--count", type=click.IntRange(1), default=20)
@click.option("--without", type=click.Path(exists=True, path_type=Path), multiple=True, help="An earlier folder.")
def main(folder: Path, seed: int, count: int, without: Sequence[Path]) -> None:
    """Export small classifiers from timm, torchvision and Keras, in float32, dynamic range and int8 by turns.

    The weights are seeded. Batch norms take their statistics from random images, so that activations stay as small as
    a trained model's. Run it in an environment of its own, with those libraries, litert-torch, ai-edge-quantizer and
    tensorflow-cpu.
    """
    folder.mkdir(parents=True, exist_ok=True)
    names = {
        "timm": one_of_each_timm_family(seed),
        "torchvision": iter(shuffled(TORCHVISION, seed)),
        "keras": iter(shuffled(KERAS, seed)),
    }
    for library, kind in itertools.islice(zip(itertools.cycle(LIBRARIES), itertools.cycle(KINDS)), count):
        for name in names[library]:
            if any(any(earlier.glob(f"{name}_*")) for earlier in without):
                continue
            keras.utils.set_random_seed(seed)
            torch.manual_seed(seed)
            try:
                content = EXPORTERS[library](name, kind)
            except Exception as error:  # the converters have no one type for what they cannot do
                click.echo(f"{name} did not convert: {str(error)[:200]!r}", err=True)
                continue
            (folder / f"{name}_{kind}.tflite").write_bytes(content)
            break


if __name__ == "__main__":
    main()
