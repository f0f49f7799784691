"""Hudi's own implementations, and the tables that Spark wrote with it."""

from harness.peers import FormatClient


class HudiClient(FormatClient):
    format = "hudi"
