"""Whether a video file is shorter than its container says. FFmpeg reads such a file as far as it goes, in silence."""

import os
from typing import IO

HEAD_BYTES = 1 << 16  # more than a page of Ogg
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")  # begins the object that holds the file's size
MATROSKA_SEGMENT = bytes.fromhex("18538067")
MP4_BOXES = (b"ftyp", b"free", b"skip", b"wide", b"uuid", b"moov", b"moof", b"sidx", b"mdat")
TRANSPORT_PACKETS = (188, 192, 204)  # their sizes: plain, with a clock, and with error correction


def is_cut_short(file: IO[bytes], container: str) -> bool:
    """`container` is FFmpeg's name for it. A file that was streamed states no size, and passes."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - HEAD_BYTES) if container == "ogg" else 0)
    content = file.read(HEAD_BYTES)
    match container.partition(",")[0]:
        case "mpegts":
            return all(size % packet for packet in TRANSPORT_PACKETS)
        case "ogg":  # the last page is marked as such, and lists the sizes of its parts
            page = content.rpartition(b"OggS\0")[2].ljust(22)
            return not page[0] & 4 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]])
        case "asf":
            properties = content.partition(ASF_PROPERTIES)[2]
            is_streamed = int.from_bytes(properties[72:73]) & 1
            return not is_streamed and size < int.from_bytes(properties[24:32], "little")
        case "matroska":  # the leading zeros of a length say how many bytes it has
            segment = content.partition(MATROSKA_SEGMENT)[2]
            width = 9 - int.from_bytes(segment[:1]).bit_length()
            unknown = (1 << 7 * width) - 1
            length = int.from_bytes(segment[:width]) & unknown
            return length != unknown and len(content) - len(segment) + width + length > size
    end = 0
    while end < size and (length := _length_of_part(content)):
        end += length
        file.seek(min(end, size))
        content = file.read(16)
    return end > size


def _length_of_part(header: bytes) -> int:
    """AVI is a series of RIFF chunks, and MP4 of boxes. It is 0 for anything else."""
    if header.startswith(b"RIFF") and header[4:8] != b"\xff" * 4:
        return 8 + int.from_bytes(header[4:8], "little")
    length = int.from_bytes(header[:4]) if header[4:8] in MP4_BOXES else 0
    return int.from_bytes(header[8:16]) if length == 1 else length
