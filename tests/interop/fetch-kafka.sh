#!/bin/sh
# Puts the jars of Apache Kafka (broker, tools, clients, Streams and Connect) into build/kafka/libs,
# unless those that pom.xml asks for are already there. Needs Maven.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
kafka=$here/../../build/kafka

if cmp -s "$here/pom.xml" "$kafka/fetched.xml" && [ -d "$kafka/libs" ]; then
    exit 0
fi
if ! command -v mvn >/dev/null; then
    echo "fetch-kafka.sh: mvn is missing. Install Maven and a JDK (17 or later)." >&2
    exit 1
fi

echo "Fetching Apache Kafka into build/kafka/libs" >&2
rm -rf "$kafka/libs" "$kafka/fetched.xml"
mkdir -p "$kafka"
mvn --batch-mode --quiet --file "$here/pom.xml" dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$kafka/libs" >&2
# Written last, so that an interrupted download starts again.
cp "$here/pom.xml" "$kafka/fetched.xml"
