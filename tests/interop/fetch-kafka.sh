#!/bin/sh
# fetch-kafka.sh          puts the jars of the Apache Kafka that pom.xml names (broker, tools,
#                         clients, Streams and Connect) into build/kafka/libs
# fetch-kafka.sh VERSION  puts that release's broker and tools into build/kafka-VERSION/libs
#
# Does nothing if they are already there. Needs Maven.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
version=${1-}

if [ $# -gt 1 ] || ! echo "${version:-0.0.0}" | grep -Eqx '[0-9]+\.[0-9]+\.[0-9]+'; then
    echo "usage: fetch-kafka.sh [VERSION], with a version such as 4.4.0" >&2
    exit 2
fi
folder=build/kafka${version:+-$version}
kafka=$here/../../$folder
pom=$here/pom${version:+-release}.xml

if cmp -s "$pom" "$kafka/fetched.xml" && [ -d "$kafka/libs" ]; then
    exit 0
fi
if ! command -v mvn >/dev/null; then
    echo "fetch-kafka.sh: mvn is missing. Install Maven and a JDK (17 or later)." >&2
    exit 1
fi

echo "Fetching Apache Kafka into $folder/libs" >&2
rm -rf "$kafka/libs" "$kafka/fetched.xml"
mkdir -p "$kafka"
mvn --batch-mode --quiet --file "$pom" ${version:+"-Dkafka.version=$version"} \
    dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$kafka/libs" >&2
# Written last, so that an interrupted download starts again.
cp "$pom" "$kafka/fetched.xml"
