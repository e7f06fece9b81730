"""The schema files say the same as the message definitions in Apache Kafka's jars.

Both sides are reduced to what matters on the wire, one version at a time, and compared.
"""

from __future__ import annotations

import json
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from harness.programs import KAFKA_3, KAFKA_NEWEST, kafka_class_path

pytestmark = pytest.mark.java

ROOT = Path(__file__).resolve().parents[2]
SCHEMAS = ROOT / "core/protocol/schemas"
JARS = ROOT / "build/kafka/libs"

INTEGER_BITS = {"int8": 8, "int16": 16, "uint16": 16, "int32": 32, "int64": 64}
VIEWS = {"string", "bytes", "records"}
PRIMITIVES = {"bool", "float64", "uuid", *INTEGER_BITS, *VIEWS}

Json = dict[str, Any]


@dataclass
class Line:
    """A line of a schema file and those indented below it."""

    words: list[str]
    children: list[Line] = field(default_factory=list)

    @property
    def options(self) -> dict[str, str]:
        pairs = (word.partition("=") for word in self.words[2:])
        return dict(
            ("versions", key) if key[0].isdigit() else (key, rest) for key, _, rest in pairs
        )


@dataclass
class Message:
    name: str
    options: dict[str, str]
    fields: list[Line]


@dataclass
class WireField:
    """A field in one version of its message."""

    path: str
    type: str
    tag: int | None
    nullable: bool
    never_compact: bool
    default: int | str | None


def read_lines(path: Path) -> list[Line]:
    stack = [Line([])]
    for text in path.read_text().splitlines():
        if words := text.partition("#")[0].split():
            depth = (len(text) - len(text.lstrip())) // 4
            line = Line(words)
            stack[depth].children.append(line)
            stack[depth + 1 :] = [line]
    return stack[0].children


def read_messages() -> list[Message]:
    messages = []
    for path in sorted(SCHEMAS.glob("*.schema")):
        lines = iter(read_lines(path))
        for line in lines:
            name = line.words[1]
            if line.words[0] != "api":
                messages.append(Message(name, line.options, line.children))
                continue
            for body in (next(lines), next(lines)):
                messages.append(Message(f"{name}_{body.words[0]}", line.options, body.children))
    return messages


def plain(name: str) -> str:
    """The same for a name in snake_case and in CamelCase."""
    return name.replace("_", "").lower()


def versions(text: str) -> range:
    if text == "none":
        return range(0)
    if text.endswith("+"):
        return range(int(text[:-1]), 1 << 15)
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def our_default(kind: str, text: str | None) -> int | str | None:
    if kind not in INTEGER_BITS:
        return text
    limit = 1 << (INTEGER_BITS[kind] - 1)
    return {"min": -limit, "max": limit - 1}[text] if text in ("min", "max") else int(text or 0)


def our_fields(
    lines: list[Line], version: int, structs: dict[str, list[Line]], prefix: str = ""
) -> list[WireField]:
    fields = []
    for line in lines:
        name, kind = line.words[:2]
        element = kind.removeprefix("[]")
        children = structs.setdefault(element, line.children)
        options = line.options
        if version not in versions(options.get("versions", "0+")):
            continue
        path = prefix + plain(name)
        fields.append(
            WireField(
                path=path,
                type=kind if element in PRIMITIVES else kind.replace(element, "struct"),
                tag=int(options["tag"]) if "tag" in options else None,
                nullable=version in versions(options.get("nullable", "none") or "0+"),
                never_compact="never_compact" in options,
                default=our_default(kind, options.get("default")),
            )
        )
        fields += our_fields(children, version, structs, path + ".")
    return fields


def kafka_default(spec: Json) -> int | str | None:
    text = str(spec.get("default", "")).lower()
    if spec["type"] in INTEGER_BITS:
        return int(text or "0", 0)
    if spec["type"] in VIEWS and "nullableVersions" in spec:
        # Ours start as null, and some of Kafka's as empty. Only a tag puts a default on the wire.
        differs_on_the_wire = "tag" in spec and text != "null"
        return text if differs_on_the_wire or text not in ("", "null") else None
    if spec["type"][0].isupper():  # Our nullable structs all start as null.
        return None
    return None if text in ("", "false") else text


def kafka_fields(
    specs: list[Json], version: int, structs: dict[str, list[Json]], prefix: str = ""
) -> list[WireField]:
    fields = []
    for spec in specs:
        if version not in versions(spec.get("versions") or spec["taggedVersions"]):
            continue
        kind = spec["type"]
        element = kind.removeprefix("[]")
        path = prefix + plain(spec["name"])
        is_tagged = version in versions(spec.get("taggedVersions", "none"))
        fields.append(
            WireField(
                path=path,
                type=kind.replace(element, "struct") if element[0].isupper() else kind,
                tag=int(spec["tag"]) if is_tagged else None,
                nullable=version in versions(spec.get("nullableVersions", "none")),
                never_compact=spec.get("flexibleVersions") == "none",
                default=kafka_default(spec),
            )
        )
        children = spec.get("fields", structs.get(element, []))
        fields += kafka_fields(children, version, structs, path + ".")
    return fields


def read_definitions(jars: Path) -> dict[str, Json]:
    found = {}
    # Kafka Streams has definitions of its own, which no broker reads.
    for jar in set(jars.glob("kafka-*.jar")) - set(jars.glob("kafka-streams*")):
        with zipfile.ZipFile(jar) as archive:
            for name in archive.namelist():
                if re.fullmatch(r"common/(message|metadata)/\w+\.json", name):
                    text = re.sub(r"(?m)^\s*//.*$", "", archive.read(name).decode())
                    definition = json.loads(text)
                    found[plain(definition["name"])] = definition
    assert found, f"no message definitions in {jars}: run tests/interop/fetch-kafka.sh"
    return found


@pytest.fixture(scope="module")
def definitions() -> dict[str, Json]:
    return read_definitions(JARS)


@pytest.fixture(scope="module")
def old_definitions() -> dict[str, Json]:
    """These still have the versions that Kafka 4.0 dropped."""
    return read_definitions(Path(kafka_class_path(KAFKA_3)).parent)


@pytest.fixture(scope="module")
def new_definitions() -> dict[str, Json]:
    return read_definitions(Path(kafka_class_path(KAFKA_NEWEST)).parent)


def test_every_metadata_record_of_the_newest_release_has_a_schema(
    new_definitions: dict[str, Json],
) -> None:
    ours = {plain(each.name): versions(each.options["versions"]) for each in read_messages()}
    records = {name: each for name, each in new_definitions.items() if each["type"] == "metadata"}
    assert len(records) > 20
    for name, kafka in records.items():
        assert ours.get(name) == versions(kafka["validVersions"]), name


@pytest.mark.parametrize("message", read_messages(), ids=lambda message: message.name)
def test_schema_matches_kafka(
    message: Message,
    definitions: dict[str, Json],
    old_definitions: dict[str, Json],
    new_definitions: dict[str, Json],
) -> None:
    options = message.options
    reference = definitions.get(plain(message.name), {"validVersions": "none"})
    if versions(options["versions"]).stop > versions(reference["validVersions"]).stop:
        definitions = new_definitions
    kafka = definitions[plain(message.name)]
    valid = versions(kafka["validVersions"])
    assert versions(options["versions"]) in (valid, range(valid.stop))
    assert versions(options.get("flexible", "none")) == versions(kafka["flexibleVersions"])
    # Kafka keeps the types of control records in its code, and we those of coordinator records.
    if "apiKey" in kafka and not kafka["type"].startswith("coordinator"):
        assert int(options.get("key") or options["type"]) == kafka["apiKey"]

    for version in versions(options["versions"]):
        kafka = (definitions if version in valid else old_definitions)[plain(message.name)]
        structs = {struct["name"]: struct["fields"] for struct in kafka.get("commonStructs", [])}
        ours = our_fields(message.fields, version, {})
        assert ours == kafka_fields(kafka["fields"], version, structs), f"version {version}"
