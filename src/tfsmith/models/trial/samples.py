"""Plain texts, and small real files for a model that decodes its input."""

import struct
import zlib

TEXTS = (b"the quick brown fox", b"1")
SIDE = 224
_WAVE_RATE = 16000


def png() -> bytes:
    """Return a grey picture."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", SIDE, SIDE, 8, 2, 0, 0, 0)
    rows = (b"\0" + b"\x80" * 3 * SIDE) * SIDE
    chunks = (header, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def jpeg() -> bytes:
    """Return a grey picture. Each block is two zero bits: no change of level, and its end."""

    def segment(marker: int, body: bytes) -> bytes:
        return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body

    one_code = b"\1" + bytes(16)  # a Huffman table whose only symbol is 0
    blocks = 3 * (SIDE // 8) ** 2
    parts = [
        b"\xff\xd8",
        segment(0xE0, b"JFIF\0\1\1\0\0\1\0\1\0\0"),
        segment(0xDB, b"\0" + b"\1" * 64),
        segment(0xC0, struct.pack(">BHHB", 8, SIDE, SIDE, 3) + b"\1\x11\0\2\x11\0\3\x11\0"),
        segment(0xC4, b"\x00" + one_code + b"\x10" + one_code),
        segment(0xDA, b"\3\1\0\2\0\3\0\0\x3f\0"),
        bytes(blocks // 4),
        b"\xff\xd9",
    ]
    return b"".join(parts)


def wave() -> bytes:
    """Return a second of silence."""
    form = b"fmt " + struct.pack("<IHHIIHH", 16, 1, 1, _WAVE_RATE, 2 * _WAVE_RATE, 2, 16)
    data = b"data" + struct.pack("<I", 2 * _WAVE_RATE) + bytes(2 * _WAVE_RATE)
    return b"RIFF" + struct.pack("<I", 4 + len(form) + len(data)) + b"WAVE" + form + data
