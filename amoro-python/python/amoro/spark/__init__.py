"""Compacts on a Spark cluster, and reads and writes tables of every format from Spark."""

from amoro.spark._scale import distribute, register

__all__ = ["distribute", "register"]
