"""klamm takes the place of each broker in a live Apache Kafka cluster, and gives it back."""

import pytest

from migration import Case, Migration

pytestmark = [pytest.mark.java, pytest.mark.klamm_only]


def test_each_broker_becomes_klamm_and_then_kafka_again(clusters):
    Migration(clusters, Case()).run()
