"""An ONNX speaker network as a function of a waveform."""

import os
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from ..containers.validation import some
from ._filter_banks import filter_banks
from ._network_files import from_extra, read_network

#: Each toolkit's window and full scale. Both subtract the mean of each band.
#: See wespeaker/bin/infer_onnx.py, and FBank in 3D-Speaker's speakerlab/process/processor.py.
_FILTER_BANKS = {"wespeaker": ("hamming", 2.0**15), "3d-speaker": ("povey", 1.0)}
#: What each toolkit's export script calls the input and the output.
_EXPORTED_AS = {("feats", "embs"): "wespeaker", ("feature", "embedding"): "3d-speaker"}
_USUAL_BANDS = 80
INPUTS = ("auto", "waveform", *_FILTER_BANKS)


@lru_cache(maxsize=4)
def _session(graph: bytes) -> Any:
    runtime = from_extra("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # the threads go to the recordings
    options.log_severity_level = 4  # errors are raised, so they need not be printed too
    # Or a graph could name any file below the working directory as its weights.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


@dataclass(frozen=True)
class OnnxNetwork:
    """The contents of an ONNX file, and how to feed it."""

    graph: bytes = field(repr=False)
    inputs: str
    output: str
    rate: int

    @classmethod
    def read(cls, name: str | os.PathLike[str], inputs: str, rate: int) -> OnnxNetwork:
        """Read a network, and check that it takes `inputs` of audio at `rate`."""
        graph = read_network(name)
        from_extra("onnxruntime")
        try:
            session = _session(graph)
        except Exception as error:  # onnxruntime's errors have no other common base
            raise ValueError(
                f"Cannot open {name} as an ONNX network with all its weights in one file: {error}"
            ) from None
        try:
            output = _embedding_output(session)
            return cls(graph, _checked_inputs(session, inputs, output, rate), output, rate)
        except ValueError as error:
            raise ValueError(f"Embedder cannot use {name}: {error}.") from None

    def __call__(self, waveform: np.ndarray) -> np.ndarray:
        session = _session(self.graph)
        (entry,) = session.get_inputs()
        if self.inputs == "waveform":
            batch = waveform.reshape(*[1] * (len(entry.shape) - 1), -1)
        else:
            window, scale = _FILTER_BANKS[self.inputs]
            n_bands = entry.shape[2] if isinstance(entry.shape[2], int) else _USUAL_BANDS
            bands = filter_banks(waveform * scale, self.rate, n_bands, window)
            batch = (bands - bands.mean(axis=0, dtype=float)).astype(np.float32)[None]
        return session.run([self.output], {entry.name: batch})[0]


def _embedding_output(session: Any) -> str:
    names = [output.name for output in session.get_outputs()]
    likely = names if len(names) == 1 else [name for name in names if "emb" in name.lower()]
    if len(likely) != 1:
        raise ValueError(
            f"it is unclear which of its outputs {some(names)} is the embedding. Run the network "
            "in a function of your own"
        )
    return str(likely[0])


def _checked_inputs(session: Any, inputs: str, output: str, rate: int) -> str:
    """Tell what the network takes, which must agree with `inputs` unless that is "auto"."""
    entries, metadata = session.get_inputs(), session.get_modelmeta().custom_metadata_map
    if [entry.type for entry in entries] != ["tensor(float)"]:
        raise ValueError(
            f"it takes {some([f'{entry.name}: {entry.type}' for entry in entries])}, and not one "
            "float32 input. Run the network in a function of your own"
        )
    if float(metadata.get("sample_rate", rate)) != rate:
        raise ValueError(
            f"it is not made for {rate} Hz. Pass sample_rate={metadata['sample_rate']}"
        )
    shape = entries[0].shape
    takes_waveform = len(shape) in (1, 2) or (len(shape) == 3 and shape[1] == 1)
    if not (takes_waveform or len(shape) == 3) or isinstance(
        shape[-1 if takes_waveform else 1], int
    ):
        raise ValueError(
            f"its input has shape {shape}, and not (batch, samples) or (batch, frames, bands) of "
            "any length. Export it with a dynamic time axis"
        )
    if inputs == "auto" and takes_waveform:
        return "waveform"
    if inputs == "auto":
        # sherpa-onnx's copies name their toolkit in the metadata.
        toolkit = metadata.get("framework") or _EXPORTED_AS.get((entries[0].name, output))
        if toolkit not in _FILTER_BANKS:
            raise ValueError(
                "it takes frames, but does not say which. Pass inputs='wespeaker' or "
                "inputs='3d-speaker', or run the network in a function of your own"
            )
        return str(toolkit)
    if takes_waveform != (inputs == "waveform"):
        raise ValueError(f"its input has shape {shape}, which does not suit inputs={inputs!r}")
    return inputs
