"""Published models with `precision="fp16"`, on real input, against ONNX Runtime in float32. `-s` prints the errors."""

import functools
import importlib.util
import itertools
from pathlib import Path

import numpy as np
import pytest

from glbackend import InferenceSession
from tests.models.test_real_models import (
    SAMPLE_RATE,
    SENTENCES,
    ComparingSession,
    load_piper_voice,
    open_reference_session,
    synthesize_speech,
)

pytestmark = pytest.mark.hub


@pytest.fixture(scope="module")
def make_float16_factory(backend):
    return lambda tolerance: functools.partial(ComparingSession, backend=backend, precision="fp16", tolerance=tolerance)


@pytest.fixture(scope="module")
def speech():
    return synthesize_speech(load_piper_voice(open_reference_session), SENTENCES[0])


def test_resnet50_classifies_a_photo(make_float16_factory):
    import resnet50
    from PIL import Image

    photo = Image.open(Path(resnet50.__file__).with_name("data") / "coffee.jpg")
    (logits,) = make_float16_factory(5e-3)(resnet50.get_model_path()).run(
        None, {"pixel_values": resnet50.preprocess_image(photo)}
    )
    assert resnet50.load_labels()[logits.argmax()] == "espresso"


def test_minilm_is_close_to_float32(make_float16_factory):
    import search

    search.embed_texts(make_float16_factory(5e-3)(search.get_model_path()), search.load_tokenizer(), search.CORPUS[:4])


def test_rapidocr_reads_a_page(make_float16_factory):
    import ocr

    assert [
        text for _, text, _ in ocr.recognize_text(ocr.render_sample_page(), make_float16_factory(5e-2))
    ] == ocr.SAMPLE_LINES


def test_piper_output_is_transcribed_by_whisper(backend):
    """Durations are rounded up to whole frames, so one that is close to an integer shifts all later samples."""
    from transformers import pipeline

    actual = synthesize_speech(
        load_piper_voice(functools.partial(InferenceSession, backend=backend, precision="fp16")), SENTENCES[1]
    )
    assert len(actual) == pytest.approx(
        len(synthesize_speech(load_piper_voice(open_reference_session), SENTENCES[1])), rel=0.03
    )
    assert "good morning" in pipeline("automatic-speech-recognition", "openai/whisper-tiny")(actual)["text"].lower()


def test_silero_vad_detects_speech(make_float16_factory, speech):
    session = make_float16_factory(1e-2)(
        Path(importlib.util.find_spec("silero_vad").origin).with_name("data") / "silero_vad.onnx"
    )
    state = np.zeros((2, 1, 128), np.float32)
    for start in range(2048, 6144, 512):
        feeds = {"input": speech[None, start : start + 576], "state": state, "sr": np.array(SAMPLE_RATE)}
        probability, state = session.run(None, feeds)
    assert probability > 0.5


def test_whisper_encoder_is_close_to_float32(make_float16_factory, speech):
    import exports
    from transformers import WhisperFeatureExtractor

    features = WhisperFeatureExtractor()([speech], sampling_rate=SAMPLE_RATE, return_tensors="np")
    make_float16_factory(1e-2)(exports.get_whisper_encoder_path()).run(
        None, {"input_features": features["input_features"]}
    )


def test_distilgpt2_continues_the_prompt(make_float16_factory):
    import exports
    import generate

    tokenizer = generate.load_tokenizer()
    prompt = tokenizer.encode("One, two, three, four, five,").ids
    tokens = generate.generate_tokens(make_float16_factory(5e-3)(exports.get_distilgpt2_path()), prompt, np.argmax)
    assert tokenizer.decode(list(itertools.islice(tokens, 3))) == " six, seven"
