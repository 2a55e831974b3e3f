"""The text encoding of bytes that declare none."""

lazy import charset_normalizer

from relimp_port.errors import RelimpError

_DEFAULT_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def detect_encoding(data: bytes) -> str:
    """Return the codec name for `data`: UTF-8, UTF-16 with a byte-order mark, or Windows-1252."""
    # A one-byte sample disables the statistical ranking, so validity alone selects the codec.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=99, cp_isolation=_DEFAULT_ENCODINGS
    ).best()
    if match is None:
        raise build_encoding_error("UTF-8, UTF-16 or Windows-1252")
    return match.encoding


def build_encoding_error(encoding: str) -> RelimpError:
    return RelimpError(
        f"its text is not valid {encoding}. Set `encoding` (--encoding) to the file's encoding, "
        "such as 'cp1251' or 'latin1'."
    )
