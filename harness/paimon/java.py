"""Java Paimon 0.9, on a class path of its own: its jar bundles other versions of Spark's."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from harness import TOOLS
from harness.jvm import TRINO
from harness.paimon import HERE
from harness.peers import QUICK_TO_START, Peer, peer


@contextmanager
def java_paimon(folder: Path, flags: tuple[str, ...] = QUICK_TO_START) -> Iterator[Peer]:
    jars = [TOOLS / "paimon/pypaimon/jars/*", *TRINO.glob("plugin/iceberg/postgresql-*.jar")]
    classes = TOOLS / "paimon" / "classes"
    libraries = ":".join(map(str, [*jars, f"{files('pyspark')}/jars/*"]))
    sources = HERE.glob("*.java")
    subprocess.run(["javac", "-proc:none", "-cp", libraries, "-d", classes, *sources], check=True)
    with peer(["java", *flags, "-cp", f"{classes}:{libraries}", "PaimonPeer"], folder) as java:
        yield java
