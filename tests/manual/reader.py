"""Does with a block what the manual's reader would, in a folder of its own."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import requests

from harness import ROOT, free_port
from harness.lake import duck
from harness.servers import serving
from harness.service import eventually

BINARY = Path(os.environ.get("AMORO_BINARY", ROOT / "target/debug/amoro"))
# Each command that runs until it is stopped, and what it prints once it works.
ENDLESS = {
    r"amoro serve(?! --dry-run)": "http://127.0.0.1",
    r"amoro changes .*--follow": "To go on from here",
    r"npm run dev": "Local",
}
ADDRESS = re.compile(r"\b(?:https?|thrift|spark)://(?!127\.0\.0\.1:)\S+")


class Reader(ExitStack):
    """`places` maps the examples' folders and addresses. A test adds those of its servers."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.lake, self.work = folder, folder / "lake", folder / "work"
        self.config, self.port = self.work / "amoro.toml", free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.places = {
            "/lake": str(self.lake),
            "/etc/amoro.toml": str(self.config),
            "/opt/amoro": str(ROOT / "target/debug/deps"),
            "localhost:1630": f"127.0.0.1:{self.port}",
        }
        self.environment = {
            "PATH": os.pathsep.join(
                [str(BINARY.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
            ),
            "AMORO_CONFIG": str(self.config),
            "CURL_HOME": str(folder),
        }
        self.names, self.service = {}, None
        for made in (self.lake, self.work):
            made.mkdir(parents=True, exist_ok=True)
        # Otherwise curl exits with 0 on a refusal.
        (folder / ".curlrc").write_text("fail-with-body\nnoproxy = *\n")
        self.configure("")

    def mapped(self, text):
        def place(found):
            return found[1] + self.places[found[2]]

        places = "|".join(map(re.escape, self.places))
        text = re.sub(rf"""(^|[\s"']|://|:///)({places})\b""", place, text)
        assert not ADDRESS.search(text), f"no stand-in for {ADDRESS.findall(text)}"
        return text

    def follow(self, blocks):
        """Returns what the blocks printed."""
        assert blocks, "the manual no longer has this example"
        printed = []
        for block in blocks:
            print(f"running {block}")
            printed.append(getattr(self, block.language)(self.mapped(block.text)) or "")
        return "".join(printed)

    def run(self, *command, **variables):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.work,
            env=os.environ | self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def amoro(self, *arguments):
        return json.loads(self.run(BINARY, "--json", *arguments))

    def sh(self, text):
        if text.startswith("curl"):
            self.serve()
        for command, sign in ENDLESS.items():
            stop = shlex.join([sys.executable, str(Path(__file__).with_name("endless.py")), sign])
            text = re.sub(f"^(?={command})", f"{stop} ", text, flags=re.MULTILINE)
        home = {"HOME": str(self.folder)} if "~/" in text else {}
        return self.run("bash", "-euo", "pipefail", "-c", text, **home)

    def sql(self, text):
        if text.startswith("-- DuckDB"):
            return str(duck("httpfs").execute(text).fetchall())
        return self.run(BINARY, "sql", "--", text)

    def python(self, text):
        exec(text, self.names)

    def toml(self, text):
        """Takes it as amoro.toml, and uses its catalogs and its service."""
        self.configure(text)
        given = tomllib.loads(text)
        for name, entry in given.get("catalogs", {}).items():
            for format in entry.get("formats") or [entry["format"]]:
                table = f"{name}.first.{format.replace('-', '_')}_{self.port}"
                self.amoro("create", table, "--format", format, "--like=orders.parquet")
                self.amoro("write", table, "orders.parquet")
                assert table in self.amoro("tables", name)
        if "service" in given:
            self.serve()
        return self.run(BINARY, "formats")

    def configure(self, text):
        """Adds the sample's catalog and a free port to `text`."""
        self.stop_serving()
        if "[catalogs.prod]" not in text:
            text += (
                '\n[catalogs.prod]\nformat = "iceberg"\ntype = "sql"\n'
                f'uri = "sqlite:///{self.lake}/catalog.db"\nwarehouse = "{self.lake}/warehouse"\n'
            )
        self.config.write_text(f'{text}\n[service]\nlisten = "127.0.0.1:{self.port}"\n')

    def serve(self, **variables):
        if not self.service:
            self.service = self.enter_context(ExitStack())
            self.service.enter_context(
                serving([BINARY, "serve"], self.port, self.work, **self.environment, **variables)
            )
            eventually(lambda: requests.get(f"{self.url}/health").ok)

    def stop_serving(self):
        if self.service:
            self.service.close()
            self.service = None

    def get(self, path):
        return requests.get(f"{self.url}/api/v1/{path}").json()
