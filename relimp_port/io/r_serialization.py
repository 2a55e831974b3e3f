"""Parse files written by R's `save` and `saveRDS` into trees of `RValue`, through rdata."""

import io
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
lazy import bz2
lazy import lzma
lazy from compression import zstd

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RObject, RObjectType
from rdata.parser._ascii import ParserASCII
from rdata.parser._binary import ParserBinary
from rdata.parser._parser import BYTECODE_SPECIAL_SET, Parser, parse_r_object_info
from rdata.parser._xdr import ParserXDR

from relimp_port.formula.syntax import format_number
from relimp_port.io.encodings import detect_encoding

_INTEGER, _STRING_HEADER = struct.Struct(">i"), struct.Struct(">ii")
_FLAG_SHIFT = 12
# A package environment, the base namespace and the unbound value, as types with the same layout.
_SUBSTITUTE_TYPES = frozendict(
    {
        248: RObjectType.NAMESPACE.value,
        250: RObjectType.BASEENV.value,
        252: RObjectType.NILVALUE.value,
    }
)
_UNSPECIFIC_ENCODINGS = {None, "UTF-8", "ASCII", "US-ASCII", "ANSI_X3.4-1968", "unknown"}


@dataclass(frozen=True)
class EncodedStrings:
    """A character vector: each element's bytes (None for NA), and the flags of its encoding."""

    values: list[bytes | None]
    flags: list[int]


class _CompleteParser(Parser):
    """Reads the types that rdata lacks, which closures such as a glm's family contain."""

    _is_header_next = False

    def parse_int(self) -> int:
        number, is_header = self._read_int(), self._is_header_next
        self._is_header_next = False
        return _SUBSTITUTE_TYPES.get(number, number) if is_header else number

    def _read_int(self) -> int:
        return super().parse_int()

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: Any = None
    ) -> RObject:
        self._is_header_next = info_int is None or RObjectType(info_int) not in BYTECODE_SPECIAL_SET
        return super().parse_R_object(reference_list, bytecode_rep_list, info_int)


class _AsciiParser(_CompleteParser, ParserASCII): ...


class _BinaryParser(_CompleteParser, ParserBinary): ...


class _XdrParser(_CompleteParser, ParserXDR):
    """rdata's parser, without a node for each string or a copy of each vector, and with `raw`."""

    def __init__(self, data: bytes, offset: int, **options: Any) -> None:
        super().__init__(memoryview(b""), **options)
        self._data, self.file = data, io.BytesIO(data)
        self.file.seek(offset)

    def _read_int(self) -> int:
        return int(_INTEGER.unpack(self.file.read(4))[0])

    def _parse_array_values(self, dtype: Any, length: int) -> Any:
        big_endian = np.dtype(dtype).newbyteorder(">")
        values = np.frombuffer(self._data, big_endian, max(length, 0), self.file.tell())
        self.file.seek(values.nbytes, io.SEEK_CUR)
        return values if values.dtype.kind == "f" else values.astype(dtype)

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: Any = None
    ) -> RObject:
        type_code = self._data[self.file.tell() + 3]
        is_bytecode = info_int is not None and info_int != 0
        if is_bytecode or type_code not in {RObjectType.STR.value, RObjectType.RAW.value}:
            return super().parse_R_object(reference_list, bytecode_rep_list, info_int)
        info, length = parse_r_object_info(self.parse_int()), self.parse_int()
        is_raw = info.type == RObjectType.RAW
        value = (
            self._parse_array_values(np.uint8, length) if is_raw else self._parse_strings(length)
        )
        has_attributes = info.attributes
        return RObject(info, value, self.parse_R_object(reference_list) if has_attributes else None)

    def _parse_strings(self, count: int) -> EncodedStrings:
        data, offset, strings = self._data, self.file.tell(), EncodedStrings([], [])
        for _ in range(count):
            header, length = _STRING_HEADER.unpack_from(data, offset)
            offset += 8
            strings.flags.append(header >> _FLAG_SHIFT)
            if length < 0:
                strings.values.append(None)
            else:
                strings.values.append(data[offset : (offset := offset + length)])
        self.file.seek(offset)
        return strings


def _expand_deferred_strings(state: RObject) -> tuple[Any, EncodedStrings]:
    """Evaluate a lazy `as.character`. rdata formats NA and long fractions differently from R."""
    numbers = state.value[0]
    is_integer = numbers.info.type == RObjectType.INT
    values = [
        None if x is None or x != x else (str(x) if is_integer else format_number(x)).encode()
        for x in numbers.value.tolist()
    ]
    info = replace(numbers.info, type=RObjectType.STR, attributes=False)
    return info, EncodedStrings(values, [CharFlags.ASCII] * len(values))


def _expand_integer_sequence(state: RObject) -> tuple[Any, Any]:
    length, start, step = map(int, state.value)
    info = replace(state.info, type=RObjectType.INT)
    return info, np.arange(start, start + length * step, step, dtype=np.int32)


_ALTREP_CONSTRUCTORS = {
    **DEFAULT_ALTREP_MAP,
    b"deferred_string": _expand_deferred_strings,
    b"compact_intseq": _expand_integer_sequence,
    b"wrap_list": DEFAULT_ALTREP_MAP[b"wrap_real"],
}


@dataclass(frozen=True, eq=False)
class RValue:
    """An R object. `encoding` applies to strings without an encoding mark; None detects it."""

    node: RObject
    encoding: str | None

    @property
    def type_name(self) -> str:
        """The name of the SEXP type: REAL, INT, LGL, STR, VEC, LIST, LANG, SYM and so on."""
        return self.node.info.type.name

    @cached_property
    def attributes(self) -> Mapping[str, RValue]:
        node = self.node.attributes
        return {} if node is None else dict(self.wrap(node).iterate_items())

    @property
    def classes(self) -> list[str | None]:
        return self.get_string_attribute("class")

    def wrap(self, node: RObject) -> RValue:
        return RValue(node.referenced_object or node, self.encoding)

    def get_string_attribute(self, name: str) -> list[str | None]:
        value = self.attributes.get(name)
        return value.decode_strings() if value and value.type_name == "STR" else []

    def iterate_items(self) -> Iterator[tuple[str, RValue]]:
        """Yield the elements of a list, pairlist or call, each with its name or ""."""
        if self.type_name in {"VEC", "EXPR"}:
            names = self.get_string_attribute("names") or [""] * len(self.node.value)
            for name, child in zip(names, self.node.value, strict=True):
                yield name or "", self.wrap(child)
            return
        node = self.node
        while node.info.type in {RObjectType.LIST, RObjectType.LANG}:
            name = self.wrap(node.tag).decode_strings()[0] if node.tag else ""
            yield name or "", self.wrap(node.value[0])
            node = node.value[1]

    def get_numbers(self) -> Any:
        """Return a numeric or logical vector as a new float array, with NaN for NA."""
        with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN.
            values = np.ma.filled(self.node.value.astype(float), np.nan)
        values[np.isnan(values)] = np.nan
        return values

    def get_encoded_strings(self) -> EncodedStrings:
        value = [self.node.value] if self.type_name == "SYM" else self.node.value
        if isinstance(value, EncodedStrings):
            return value
        return EncodedStrings([char.value for char in value], [char.info.gp for char in value])

    def decode_strings(self) -> list[str | None]:
        """Return a character vector or a symbol's name as strings, with None for NA."""
        strings = self.get_encoded_strings()
        if all(flags & CharFlags.ASCII for flags in set(strings.flags)):
            return [None if value is None else value.decode() for value in strings.values]
        pairs = list(zip(strings.values, strings.flags, strict=True))
        # R converts "latin1" as Windows-1252, its superset.
        codecs = {flags: _get_marked_codec(flags) for flags in set(strings.flags)}
        unmarked = {value for value, flags in pairs if value and not codecs[flags]}
        default = self.encoding or detect_encoding(b"\n".join([b"", *unmarked]))
        return [
            None
            if value is None
            else value.decode(codecs[flags] or default, errors="backslashreplace")
            for value, flags in pairs
        ]


def _get_marked_codec(flags: int) -> str | None:
    if flags & CharFlags.LATIN1:
        return "cp1252"
    return "utf_8" if flags & (CharFlags.UTF8 | CharFlags.ASCII) else None


@dataclass(frozen=True)
class RFile:
    """A file's decompressed `data` and its objects. The one object of an .rds file is named ""."""

    data: bytes
    objects: Mapping[str, RValue]
    is_xdr: bool


def _decompress(data: bytes) -> bytes:
    if data.startswith(b"\x1f\x8b"):
        return zlib.decompress(data, wbits=31, bufsize=2 * len(data))
    if data.startswith(b"BZh"):
        return bz2.decompress(data)
    if data.startswith(b"\xfd7zXZ"):
        return lzma.decompress(data)
    return zstd.decompress(data) if data.startswith(b"\x28\xb5\x2f\xfd") else data


def parse_r_file(path: Path, encoding: str | None = None) -> RFile:
    """Parse an .rda or .rds file. `encoding` overrides the one that the file declares."""
    return parse_r_data(_decompress(path.read_bytes()), encoding)


def parse_r_data(data: bytes, encoding: str | None = None) -> RFile:
    is_workspace = data.startswith(b"RD")
    start = data.index(b"\n") + 1 if is_workspace else 0
    format_code, offset = data[start : start + 1], data.find(b"\n", start) + 1
    if format_code not in {b"X", b"A", b"B"} or offset - start not in {2, 3}:
        raise ValueError("no R serialization header")
    options: Any = {"expand_altrep": True, "altrep_constructor_dict": _ALTREP_CONSTRUCTORS}
    if format_code == b"X":
        parsed = _XdrParser(data, offset, **options).parse_all()
    else:
        parser_class = _AsciiParser if format_code == b"A" else _BinaryParser
        parsed = parser_class(memoryview(data)[offset:], **options).parse_all()
    # R stores unmarked strings unchanged, so a UTF-8 session can save Latin-1 bytes.
    declared = None if parsed.extra.encoding in _UNSPECIFIC_ENCODINGS else parsed.extra.encoding
    root = RValue(parsed.object, encoding or declared)
    objects = dict(root.iterate_items()) if is_workspace else {"": root}
    return RFile(data, objects, format_code == b"X")
