"""Real models on files as people save them, with no options but for labels."""

import pytest

from armpy.prediction import Predictor


def labels(shared, model, file, **options):
    report = Predictor(shared / f"models/{model}.tflite", **options)(shared / "data" / file).report
    return [row.get("label", row["class"]) for row in report.get("detections") or report["outputs"][0]["top"]]


@pytest.mark.parametrize("name", ["pause_then_speech", "speech_24_bit", "speech_48k", "speech_float"])
def test_yamnet_hears_speech(shared, name):
    assert labels(shared, "zoo/yamnet_audio_classifier_with_metadata", f"awkward/{name}.wav")[0] == "Speech"


@pytest.mark.parametrize("name", ["cat.avif", "cat_12_bits_in_16.tif", "cat_float.tif"])
def test_resnet_sees_a_cat(shared, name):
    names = shared / "data/labels/imagenet_labels.txt"
    assert "cat" in labels(shared, "bench/resnet18_f16", f"awkward/{name}", labels=names)[0]


def test_models_that_describe_themselves_or_show_their_scale(shared):
    assert "military uniform" in labels(shared, "zoo/mobilenet_v1_0.25_224_1_metadata_1", "photos/grace_hopper.jpg")[:2]
    assert labels(shared, "bench/ssd_mobilenet_v1_uint8", "photos/astronaut.png")[0] == "person"
    assert labels(shared, "bench/tiny_resnet8_f32", "photos/chelsea.png")[0] == 3  # CIFAR-10's cat
