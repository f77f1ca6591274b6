"""Writes WAV files and libsndfile's samples, and prints `path, dtype or refusal` for each."""

import struct
from pathlib import Path

import numpy as np
import soundfile


def case(path, expected):
    if expected in ("int16", "int32", "float32", "float64"):
        soundfile.read(path, dtype=expected)[0].tofile(f"{path}.raw")
    else:
        assert len(soundfile.read(path, frames=100)[0]) == 100
    print(path, expected, sep="\t")


def wav(path, fields, data):
    body = b"WAVEfmt " + struct.pack("<I", len(fields)) + fields
    body += b"data" + struct.pack("<I", len(data)) + data
    Path(path).write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return path


sound = np.sin(np.arange(6000).reshape(-1, 2) ** 1.2 / 50) * 0.9
ENCODINGS = {
    "PCM_16": "int16",
    "PCM_24": "int32",
    "PCM_32": "int32",
    "FLOAT": "float32",
    "DOUBLE": "float64",
    "ALAW": "int16",
    "ULAW": "int16",
}
for container, order in [("WAV", "LITTLE"), ("WAV", "BIG"), ("WAVEX", "FILE"), ("RF64", "FILE")]:
    for encoding, dtype in ENCODINGS.items():
        path = f"{container}-{order}-{encoding}.wav"
        soundfile.write(path, sound, 8000, encoding, order, container)
        case(path, dtype)
for container, encoding, expected in [
    ("WAV", "IMA_ADPCM", "int16"),
    ("WAV", "MS_ADPCM", "int16"),
    ("WAV", "GSM610", "GSM 6.10"),
    ("WAV", "G721_32", "G.721"),
    ("WAV", "NMS_ADPCM_16", "NMS ADPCM"),
    ("W64", "PCM_16", "Wave64"),
    ("NIST", "PCM_16", "NIST SPHERE"),
    ("AU", "ULAW", "Sun AU"),
    ("CAF", "PCM_16", "CAF"),
]:
    path = f"{container}-{encoding}.wav"
    soundfile.write(path, sound[:, 0], 8000, encoding, format=container)
    case(path, expected)

# Programs differ in how long they make the chunk, and in what they say of a sample's size.
for tag in (6, 7):
    for number, (block, bits, rest) in enumerate([(2, 8, 0), (2, 8, 2), (2, 8, 4), (4, 16, 2)]):
        fields = struct.pack("<HHIIHH", tag, 2, 8000, 16000, block, bits) + bytes(rest)
        case(wav(f"{tag}-{number}.wav", fields, bytes(range(256))), "int16")
