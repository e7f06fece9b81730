"""Runs klamm or Apache Kafka on loopback and speaks the wire protocol to it.

The tests and the benchmark share this package. It needs only Python's standard library, and takes
nothing from klamm's own schemas, so that a mistake there cannot hide behind the same one here.
"""
