"""Published models on real input, and their real clients, against ONNX Runtime.

Packages that only these tests need are imported inside them, so that the rest of the suite runs without.
"""

import codecs
import functools
import importlib.util
import itertools
import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from glbackend import InferenceSession
from tests.support.helpers import assert_matches, compute_relative_error, import_onnxruntime

pytestmark = pytest.mark.hub

SENTENCES = ["The quick brown fox jumps over the lazy dog.", "Good morning."]
SAMPLE_RATE = 16000


def open_reference_session(model):
    return import_onnxruntime().InferenceSession(model)


class ComparingSession(InferenceSession):
    """A session that checks each of its runs against ONNX Runtime's, and records the shape of its first input."""

    def __init__(self, path, *arguments, tolerance=1e-4, **keywords):
        super().__init__(path, *arguments, **keywords)
        self.reference, self.tolerance, self.shapes = open_reference_session(path), tolerance, set()

    def run(self, output_names, input_feed, run_options=None, **keywords):
        outputs = super().run(output_names, input_feed, **keywords)
        expected = self.reference.run(output_names, {name: np.asarray(x) for name, x in input_feed.items()})
        assert_matches(arrays := list(map(np.asarray, outputs)), expected, self.tolerance)
        if self.precision == "fp16":
            print(f"error {max(map(compute_relative_error, arrays, expected)):.1e}")
        self.shapes.add(np.shape(input_feed[self.get_inputs()[0].name]))
        return outputs


@pytest.fixture(scope="module")
def search():
    return importlib.import_module("search")


@pytest.fixture(scope="module")
def text_batches(search):
    return [search.CORPUS[:1], search.CORPUS[1:4], [" ".join(search.CORPUS)]]


def test_minilm_matches_onnxruntime(backend, search, text_batches):
    session = ComparingSession(search.get_model_path(), backend=backend)
    for texts in text_batches:
        search.embed_texts(session, search.load_tokenizer(), texts)
    assert len(session.shapes) == 3


@pytest.fixture(scope="module")
def texts(search):
    zen = codecs.decode(importlib.import_module("this").s, "rot13")
    return [*search.CORPUS, *zen.splitlines()[2:]]


def load_instrumented_int8_model(search):
    """Return the int8 model, with each quantiser's input and outputs added as graph outputs, and the quantisers."""
    model = onnx.load(search.get_model_path(int8=True))
    quantizers = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    names = [name for node in quantizers for name in (*node.input, *node.output)]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return model, quantizers


def run_to_dict(session, feeds):
    return dict(zip([y.name for y in session.get_outputs()], session.run(None, feeds), strict=True))


def test_int8_minilm_is_exact_given_the_same_quantizer_inputs(backend, search, text_batches):
    """With ONNX Runtime's own values fed to every quantiser, nothing discontinuous is left. The quantised values,
    their matrix products and the rescaled results must then be bit-identical."""
    model, quantizers = load_instrumented_int8_model(search)
    exact_names = [name for node in quantizers for name in node.output]
    for op in ("MatMulInteger", "Cast", "Mul"):
        op_outputs = [
            node.output[0] for node in model.graph.node if node.op_type == op and node.input[0] in exact_names
        ]
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, op_outputs))
        exact_names += op_outputs
    assert len(exact_names) == 3 * 24 + 4 * 36
    reference = open_reference_session(model.SerializeToString())
    names = [node.input[0] for node in quantizers]
    for node in quantizers:
        node.input[0] += " fed"
        model.graph.input.append(onnx.helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, None))
    session = InferenceSession(model, backend=backend)
    for batch in text_batches:
        feeds = search.tokenize_texts(search.load_tokenizer(), batch)
        expected = run_to_dict(reference, feeds)
        actual = run_to_dict(session, feeds | {f"{name} fed": expected[name] for name in names})
        assert [name for name in exact_names if not np.array_equal(actual[name], expected[name])] == []
        assert_matches(list(actual.values()), list(expected.values()), 2e-6)


def test_int8_minilm_diverges_only_at_a_rounding_tie(backend, search, texts):
    model, quantizers = load_instrumented_int8_model(search)
    sessions = InferenceSession(model, backend=backend), open_reference_session(model.SerializeToString())
    for text in texts:
        actual, expected = (run_to_dict(x, search.tokenize_texts(search.load_tokenizer(), [text])) for x in sessions)
        for (x,), (integers, scale, _) in ((node.input, node.output) for node in quantizers):
            assert compute_relative_error(actual[x], expected[x]) <= 2e-6
            if (differs := actual[integers] != expected[integers]).any():
                np.testing.assert_allclose(expected[x][differs] / expected[scale] % 1, 0.5, atol=2e-4)
                break
        else:
            assert compute_relative_error(actual["last_hidden_state"], expected["last_hidden_state"]) <= 2e-6


def test_int8_minilm_embeddings_are_close_to_onnxruntime(backend, search, texts):
    """Even exact arithmetic reaches a cosine of only 0.994 on one of these texts: see docs/quantization.md."""
    path, tokenizer = search.get_model_path(int8=True), search.load_tokenizer()
    sessions = InferenceSession(path, backend=backend), *map(open_reference_session, (path, search.get_model_path()))
    actual, expected, float_embeddings = (
        np.concatenate([search.embed_texts(x, tokenizer, [text]) for text in texts]) for x in sessions
    )
    cosines = (actual * expected).sum(axis=1)
    assert cosines.mean() >= 0.999
    assert cosines.min() >= 0.99
    assert (actual * float_embeddings).sum(axis=1).mean() >= (expected * float_embeddings).sum(axis=1).mean() - 5e-4


def test_float16_minilm_is_close_to_float32(backend, search, text_batches):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    session = InferenceSession(convert_float_to_float16(onnx.load(search.get_model_path())), backend=backend)
    reference = open_reference_session(search.get_model_path())
    for texts in text_batches:
        feeds = search.tokenize_texts(search.load_tokenizer(), texts)
        (actual,), (expected,) = session.run(None, feeds), reference.run(None, feeds)
        assert actual.dtype == np.float16
        assert compute_relative_error(actual, expected) <= 1e-2


def test_4_bit_minilm_matches_onnxruntime(backend, search, text_batches):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(search.get_model_path()), block_size=32)
    quantizer.process()
    model = quantizer.model.model
    assert any(node.op_type == "MatMulNBits" for node in model.graph.node)
    session = ComparingSession(model.SerializeToString(), backend=backend)
    for texts in text_batches[:2]:
        search.embed_texts(session, search.load_tokenizer(), texts)
    assert len(session.shapes) == 2


@pytest.mark.parametrize("optimizer", ["transformers", "session"])
def test_optimized_minilm_matches_onnxruntime(backend, search, text_batches, tmp_path, optimizer):
    from onnxruntime.transformers.optimizer import optimize_model

    path = str(tmp_path / "optimized.onnx")
    if optimizer == "transformers":
        optimize_model(search.get_model_path(), num_heads=12, hidden_size=384, opt_level=0).save_model_to_file(path)
    else:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = path
        onnxruntime.InferenceSession(search.get_model_path(), options)
    assert any(node.domain == "com.microsoft" for node in onnx.load(path).graph.node)
    session = ComparingSession(path, backend=backend)
    for texts in text_batches[:2]:
        search.embed_texts(session, search.load_tokenizer(), texts)
    assert len(session.shapes) == 2


def test_search_example_ranks_the_relevant_text_first(search, capsys):
    search.main(["What should I do when I am ill?"])
    top_result = capsys.readouterr().out.splitlines()[4]
    assert "Drink plenty of water" in top_result


def test_rapidocr_reads_a_page(backend):
    import ocr

    sessions = []

    def make_session(*arguments, **keywords):
        sessions.append(ComparingSession(*arguments, backend=backend, **keywords))
        return sessions[-1]

    page = ocr.render_sample_page()
    assert [text for _, text, _ in ocr.recognize_text(page, make_session)] == ocr.SAMPLE_LINES
    upside_down_title = page.crop((20, 25, 520, 105)).rotate(180).resize((400, 64))
    square = page.resize((400, 400)).point(lambda _: 255)
    square.paste(upside_down_title, (0, 150))
    assert [text for _, text, _ in ocr.recognize_text(square, make_session)] == ocr.SAMPLE_LINES[:1]
    assert len(sessions) == 6  # detection, angle and recognition, twice
    assert len(set.union(*(session.shapes for session in sessions))) == 6


def test_ocr_example_prints_lines_and_draws_boxes(tmp_path, capsys):
    import ocr
    from PIL import Image

    ocr.main(["--output", str(tmp_path / "boxes.png")])
    printed = capsys.readouterr().out
    assert all(line in printed for line in ocr.SAMPLE_LINES)
    assert (np.asarray(Image.open(tmp_path / "boxes.png")) == ocr.BOX_COLOUR).all(axis=-1).sum() > 1000


def load_piper_voice(make_session):
    from huggingface_hub import hf_hub_download
    from piper import PiperConfig, PiperVoice

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", file) for file in (name, name + ".json"))
    return PiperVoice(session=make_session(model), config=PiperConfig.from_dict(json.loads(Path(config).read_bytes())))


def synthesize_speech(voice, text, noise=0.0):
    """Samples at `SAMPLE_RATE`."""
    from piper import SynthesisConfig

    (chunk,) = voice.synthesize(text, SynthesisConfig(noise_scale=noise, noise_w_scale=noise))
    samples = chunk.audio_float_array
    times = np.arange(0, len(samples), chunk.sample_rate / SAMPLE_RATE)
    return np.interp(times, np.arange(len(samples)), samples).astype(np.float32)


@pytest.fixture(scope="module")
def speech():
    voice = load_piper_voice(open_reference_session)
    return [synthesize_speech(voice, text) for text in SENTENCES]


def test_piper_without_noise_matches_onnxruntime(backend):
    voice = load_piper_voice(functools.partial(ComparingSession, backend=backend, tolerance=1e-3))
    for text in SENTENCES:
        synthesize_speech(voice, text)
    assert len(voice.session.shapes) == 2


def test_piper_output_is_transcribed_by_whisper(backend):
    from transformers import pipeline

    voice = load_piper_voice(functools.partial(InferenceSession, backend=backend))
    transcription = pipeline("automatic-speech-recognition", "openai/whisper-tiny")(
        synthesize_speech(voice, SENTENCES[1], noise=0.5)
    )
    assert "good morning" in transcription["text"].lower()


@pytest.mark.parametrize("file", ["silero_vad.onnx", "silero_vad_16k_op15.onnx"])
def test_silero_vad_detects_speech(backend, speech, file):
    path = Path(importlib.util.find_spec("silero_vad").origin).with_name("data") / file
    session = ComparingSession(path, backend=backend)
    audio = np.concatenate([np.zeros(2048, np.float32), speech[1]])
    for rate, batch in [(16000, 1), (16000, 3), *([] if "16k" in file else [(8000, 2)])]:
        samples, state, voiced = audio[:: SAMPLE_RATE // rate], np.zeros((2, batch, 128), np.float32), []
        step, context = rate * 32 // 1000, rate * 4 // 1000
        for start in range(0, 16 * step, step):
            chunk = np.outer(np.linspace(1, 0.5, batch, dtype=np.float32), samples[start : start + context + step])
            probability, state = session.run(None, {"input": chunk, "state": state, "sr": np.array(rate)})
            voiced.append(probability[0, 0] > 0.5)
        assert not voiced[0] and voiced[-1]


def test_whisper_encoder_matches_onnxruntime(backend, speech):
    import exports
    from transformers import WhisperFeatureExtractor

    session = ComparingSession(exports.get_whisper_encoder_path(), backend=backend)
    for clips in (speech[:1], [*speech, np.concatenate(speech)]):  # at batch 3 the attention scores exceed 128 MiB
        features = WhisperFeatureExtractor()(clips, sampling_rate=SAMPLE_RATE, return_tensors="np")
        session.run(None, {"input_features": features["input_features"]})
    assert len(session.shapes) == 2


def test_distilgpt2_with_kv_cache_matches_onnxruntime(backend):
    import exports
    import generate

    session = ComparingSession(exports.get_distilgpt2_path(), backend=backend)
    for prompt in ("One, two, three, four, five,", "Hello"):
        tokens = generate.generate_tokens(session, generate.load_tokenizer().encode(prompt).ids, np.argmax)
        assert len(list(itertools.islice(tokens, 4))) == 4


@pytest.mark.parametrize("name", ["whisper", "piper", "gpt2"])
def test_arena_size_is_close_to_peak_live_bytes(unchecked_backend, monkeypatch, name):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from memory import CASES, make_empty_kv_cache, measure_peak_live_bytes

    session = InferenceSession(CASES[name].get_path(), backend=unchecked_backend)
    live_bytes = measure_peak_live_bytes(session, next(CASES[name].generate_feeds()) | make_empty_kv_cache(session))
    assert live_bytes <= session.executor.arena.nbytes <= 1.25 * live_bytes


def test_generation_example_continues_the_prompt(capsys):
    import generate

    generate.main(["One, two, three, four, five,", "--tokens", "3", "--temperature", "0"])
    assert capsys.readouterr().out.startswith("One, two, three, four, five, six, seven\n")
