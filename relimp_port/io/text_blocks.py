"""Read a text file, which may be compressed, as UTF-8 blocks that end at row boundaries."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from relimp_port.io.encodings import build_encoding_error, detect_encoding

HEAD_BYTE_COUNT = 1 << 17
BLOCK_BYTE_COUNT = 1 << 23
_MIN_HEAD_LINE_COUNT = 50
_MAX_ROW_SEARCH_BYTE_COUNT = 1 << 20


def read_head(path: Path, encoding: str | None) -> tuple[str, str, bool]:
    """Return the first lines of the file, its encoding, and whether more lines follow."""
    with pa.input_stream(path) as stream:
        head = stream.read(HEAD_BYTE_COUNT)
        for _ in range(8):  # The rows of a wide table are long.
            if head.count(b"\n") >= _MIN_HEAD_LINE_COUNT or not (extra := stream.read(len(head))):
                break
            head += extra
        # Two ASCII bytes end a character in UTF-8 and in UTF-16.
        ending = bytearray(head[-2:])
        while not ending[-2:].isascii() and (extra := stream.read(2)):
            ending += extra
        head, has_more = head[:-2] + ending, bool(stream.read(1))
    encoding = encoding or detect_encoding(head)
    text = codecs.getincrementaldecoder(encoding)().decode(head, final=not has_more)
    if "\0" in text[:16]:  # Binary data, or UTF-16 without a byte-order mark.
        raise build_encoding_error(encoding)
    return text, encoding, has_more


def iterate_blocks(path: Path, encoding: str, offset: int, separator: str) -> Iterator[bytes]:
    """Yield the text after the first `offset` bytes of its UTF-8 form, in blocks of whole rows.

    A block ends after a data row, so the rules for notes need no state from the previous block.
    """
    padding = f'{separator} "\r\n'.encode()
    with pa.input_stream(path) as source:
        codec = codecs.lookup(encoding).name
        stream = io.BufferedReader(pa.transcoding_input_stream(source, codec, "utf-8"))
        stream.read(offset)
        while block := stream.read(BLOCK_BYTE_COUNT):
            ending = bytearray(stream.readline())
            quote_count = (block.count(b'"') if b'"' in block else 0) + ending.count(b'"')
            while len(ending) < _MAX_ROW_SEARCH_BYTE_COUNT and (line := stream.readline()):
                ending += line
                quote_count += line.count(b'"')
                if quote_count % 2 == 0 and separator.encode() in line.strip(padding):
                    break
            yield block + ending
