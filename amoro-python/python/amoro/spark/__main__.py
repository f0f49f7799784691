"""Prints the file that spark-submit takes: `spark-submit $(python -m amoro.spark) TABLE`."""

from pathlib import Path

if __name__ == "__main__":
    print(Path(__file__).with_name("submit.py"))
