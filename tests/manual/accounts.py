"""Which test answers for each block. One that is not listed runs in `quick`, or fails there."""

from enum import Enum, auto

from pages import BLOCKS


class Account(Enum):
    QUICK = auto()
    RUST = auto()
    SHOWN = auto()
    SCRIPT = auto()
    GUIDE = auto()
    EMBEDDED = auto()
    CLOUD = auto()
    HIVE = auto()
    REST = auto()
    S3 = auto()
    ICEBERG_SPARK = auto()
    AIRFLOW = auto()
    DASHBOARD = auto()
    CLUSTER = auto()


# A page, and words that its block holds. The empty text stands for all of its blocks.
LISTED = {
    ("README.md", "cargo "): Account.SCRIPT,
    ("README.md", "[dependencies]"): Account.EMBEDDED,
    ("CONTRIBUTING.md", ""): Account.SCRIPT,
    ("docs/catalog-endpoint.md", "spark.sql.catalog"): Account.ICEBERG_SPARK,
    ("docs/catalogs.md", "catalog.example.com"): Account.REST,
    ("docs/catalogs.md", "amazonaws.com"): Account.CLOUD,
    ("docs/catalogs.md", "thrift://"): Account.HIVE,
    ("docs/catalogs.md", "s3.endpoint"): Account.S3,
    ("docs/dashboard.md", "npm ci"): Account.DASHBOARD,
    ("docs/dashboard.md", "pytest"): Account.SCRIPT,
    ("docs/dashboard.md", "screenshot.py"): Account.DASHBOARD,
    ("docs/mixed.md", "hms"): Account.HIVE,
    ("docs/paimon.md", "thrift://"): Account.HIVE,
    ("docs/plugins.md", "cargo build"): Account.SCRIPT,
    ("docs/python.md", "pip install"): Account.SCRIPT,
    ("docs/python.md", "airflow"): Account.AIRFLOW,
    ("docs/service-api.md", "hive-sync"): Account.HIVE,
    ("docs/spark.md", ""): Account.CLUSTER,
    ("docs/write-a-format.md", ""): Account.GUIDE,
}
BY_LANGUAGE = {
    **dict.fromkeys(["sh", "sql", "python", "toml"], Account.QUICK),
    **dict.fromkeys(["text", "json", "mermaid"], Account.SHOWN),
    "rust": Account.RUST,
}


def account_of(block):
    listed = (to for (page, words), to in LISTED.items() if is_in(block, page, words))
    return next(listed, BY_LANGUAGE.get(block.language))


def is_in(block, page, words):
    return block.page == page and words in block.text


def blocks_of(account, page=None):
    return [one for one in BLOCKS if account_of(one) is account and page in (None, one.page)]


def pages_of(account):
    return sorted({block.page for block in blocks_of(account)})
