"""Kafka's own encoder and decoder, in a JVM, and the message definitions from its jar."""

import base64
import json
import re
import subprocess
import threading
import zipfile
from functools import cache
from pathlib import Path

from harness.programs import KAFKA_REFERENCE, java, kafka_class_path

ZERO_ID = "A" * 22
ZEROS = {"string": "", "bytes": "", "records": None, "uuid": ZERO_ID, "bool": False, "float64": 0.0}


class Struct(dict):
    """A decoded structure, whose fields can be read as attributes."""

    def __getattr__(self, name):
        return self[name]


def text_of(data):
    return base64.b64encode(data).decode()


def version_range(text):
    first, _, last = text.replace("+", "-32767").partition("-")
    return range(0) if text == "none" else range(int(first), int(last or first) + 1)


@cache
def definitions(release=KAFKA_REFERENCE):
    """Of every request, by the name of its API."""
    (jar,) = Path(kafka_class_path(release)).parent.glob("kafka-clients-*.jar")
    with zipfile.ZipFile(jar) as archive:
        return {
            match[1]: json.loads(re.sub(r"(?m)^\s*//.*", "", archive.read(name).decode()))
            for name in archive.namelist()
            if (match := re.fullmatch(r"common/message/(\w+)Request\.json", name))
        }


def default_of(field):
    default, kind = str(field.get("default", "")).lower(), field["type"]
    if default == "null":
        return None
    if kind.startswith("int"):
        return int(default or "0", 0)
    if kind == "bool":
        return default == "true"
    return [] if kind.startswith("[]") else ZEROS.get(kind, {})


def fit(fields, given, version, is_strict):
    """Fills in the defaults and drops what the version lacks, so that one case serves them all."""
    named = {field["name"][0].lower() + field["name"][1:]: field for field in fields}
    if is_strict and (unknown := given.keys() - named.keys()):
        raise KeyError(f"{unknown} is not among {list(named)}")
    fitted = {}
    for name, field in named.items():
        if version not in version_range(field["versions"]):
            continue
        value = given.get(name, default_of(field))
        if isinstance(value, bytes):
            value = text_of(value)
        elif isinstance(value, dict):
            value = fit(field["fields"], value, version, is_strict)
        elif value is not None and "fields" in field:
            value = [fit(field["fields"], each, version, is_strict) for each in value]
        fitted[name] = value
    return fitted


class Codec:
    """Threads may share one. The owner must call `close`."""

    def __init__(self, release=KAFKA_REFERENCE):
        self.release, self.definitions = release, definitions(release)
        command = java(str(Path(__file__).with_name("Codec.java")), version=release)
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.lock = threading.Lock()

    def close(self):
        self.process.communicate()

    def run(self, api, version, correlation_id, **job):
        job |= {"key": self.definitions[api]["apiKey"], "version": version}
        with self.lock:
            line = json.dumps(job | {"correlationId": correlation_id}) + "\n"
            self.process.stdin.write(line.encode())
            self.process.stdin.flush()
            answer = json.loads(self.process.stdout.readline(), object_hook=Struct)
        if "problem" in answer:
            raise ValueError(f"{api} v{version}: {answer.problem}")
        return answer.result

    def encode(self, api, version, correlation_id, fields):
        is_strict = self.release == KAFKA_REFERENCE  # Cases name fields that older ones lack.
        request = fit(self.definitions[api]["fields"], fields, version, is_strict)
        return base64.b64decode(self.run(api, version, correlation_id, request=request))

    def decode(self, api, version, correlation_id, reply):
        return self.run(api, version, correlation_id, reply=text_of(reply))
