"""Encodes and decodes Kafka messages from a text description.

A description has one field per line, and indents the fields of a nested structure:

    NAME TYPE [FIRST+ | FIRST-LAST] [default=N] [tag=N]

TYPE is a primitive, `struct`, or either of those after `[]`. Messages are written as dicts, in
which absent fields take their default and fields of other versions are ignored. They are read as
namespaces, in which fields of other versions are None. Tagged fields are only read.
"""

import struct
import textwrap
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

Message = SimpleNamespace

NUMBERS = {"bool": ">?", "int8": ">b", "int16": ">h", "uint16": ">H", "int32": ">i", "int64": ">q"}
EMPTY: dict[str, Any] = {"string": "", "bytes": b"", "uuid": bytes(16)}
ALL_VERSIONS = range(2**15)


@dataclass
class Field:
    name: str
    type: str
    versions: range = ALL_VERSIONS
    default: Any = 0
    tag: int | None = None
    fields: list["Field"] = field(default_factory=list)


def parse_field(line: str) -> Field:
    name, kind, *options = line.split()
    result = Field(name, kind, default=[] if kind.startswith("[]") else EMPTY.get(kind, 0))
    for option in options:
        key, _, value = option.partition("=")
        if key == "default":
            result.default = None if value == "null" else int(value)
        elif key == "tag":
            result.tag = int(value)
        elif option.endswith("+"):
            result.versions = ALL_VERSIONS[int(option[:-1]) :]
        else:
            first, last = option.split("-")
            result.versions = range(int(first), int(last) + 1)
    return result


def parse(description: str) -> list[Field]:
    levels: list[list[Field]] = [[]]
    for line in textwrap.dedent(description).strip().splitlines():
        depth = (len(line) - len(line.lstrip())) // 2
        parsed = parse_field(line)
        levels[depth].append(parsed)
        levels[depth + 1 :] = [parsed.fields]
    return levels[0]


def unsigned_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


@dataclass
class Encoder:
    version: int
    flexible: bool

    def length(self, value: Any, classic_type: str) -> bytes:
        size = -1 if value is None else len(value)
        return unsigned_varint(size + 1) if self.flexible else self.value(classic_type, [], size)

    def value(self, kind: str, fields: list[Field], value: Any) -> bytes:
        if kind in NUMBERS:
            return struct.pack(NUMBERS[kind], value)
        if kind == "uuid":
            return bytes(value)
        if kind == "string":
            text = None if value is None else value.encode()
            return self.length(text, "int16") + (text or b"")
        if kind == "bytes":
            return self.length(value, "int32") + bytes(value or b"")
        if kind == "struct":
            return self.structure(fields, value)
        items = (self.value(kind[2:], fields, item) for item in value or [])
        return self.length(value, "int32") + b"".join(items)

    def structure(self, fields: list[Field], values: dict[str, Any]) -> bytes:
        if unknown := values.keys() - {each.name for each in fields}:
            raise KeyError(f"no such fields: {sorted(unknown)}")
        encoded = b"".join(
            self.value(each.type, each.fields, values.get(each.name, each.default))
            for each in fields
            if self.version in each.versions
        )
        return encoded + (b"\0" if self.flexible else b"")


@dataclass
class Decoder:
    data: bytes
    version: int = 0
    flexible: bool = False
    position: int = 0

    def remaining(self) -> int:
        return len(self.data) - self.position

    def take(self, size: int) -> bytes:
        if not 0 <= size <= self.remaining():
            raise ValueError(f"{size} bytes wanted at byte {self.position} of {len(self.data)}")
        self.position += size
        return self.data[self.position - size : self.position]

    def unsigned_varint(self) -> int:
        value = shift = 0
        while (byte := self.take(1)[0]) >= 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def length(self, classic_type: str) -> int:
        return self.unsigned_varint() - 1 if self.flexible else int(self.value(classic_type, []))

    def value(self, kind: str, fields: list[Field]) -> Any:
        if kind in NUMBERS:
            return struct.unpack(NUMBERS[kind], self.take(struct.calcsize(NUMBERS[kind])))[0]
        if kind == "uuid":
            return self.take(16)
        if kind == "struct":
            return self.structure(fields)
        size = self.length("int16" if kind == "string" else "int32")
        if size == -1:
            return None
        if kind == "string":
            return self.take(size).decode()
        if kind == "bytes":
            return self.take(size)
        return [self.value(kind[2:], fields) for _ in range(size)]

    def tags(self) -> dict[int, bytes]:
        count = self.unsigned_varint()
        return {self.unsigned_varint(): self.take(self.unsigned_varint()) for _ in range(count)}

    def structure(self, fields: list[Field]) -> Message:
        values: dict[str, Any] = dict.fromkeys(each.name for each in fields)
        for each in fields:
            if each.tag is None and self.version in each.versions:
                values[each.name] = self.value(each.type, each.fields)
        tags = self.tags() if self.flexible else {}
        for each in fields:
            if each.tag is not None and each.tag in tags:
                tagged = Decoder(tags[each.tag], self.version, self.flexible)
                values[each.name] = tagged.value(each.type, each.fields)
        return Message(**values)
