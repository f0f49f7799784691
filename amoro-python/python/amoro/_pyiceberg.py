"""Finds the catalog of a PyIceberg table, so that our commits go through it too."""

from typing import Any

from amoro.errors import UnsupportedError

#: For each of PyIceberg's catalogs, our type and the starts of the options that it takes.
CATALOGS = {
    "SqlCatalog": ("sql", ("uri", "warehouse")),
    "HiveCatalog": ("hive", ("uri", "warehouse")),
    "GlueCatalog": ("glue", ("warehouse", "glue.", "client.")),
    "RestCatalog": (
        "rest",
        (
            *("uri", "warehouse", "prefix", "token", "credential", "oauth2-server-uri", "scope"),
            *("audience", "resource", "rest.sig", "header."),
        ),
    ),
}
STORAGE_OPTIONS = {
    *("s3.endpoint", "s3.region", "s3.access-key-id", "s3.secret-access-key", "s3.session-token"),
    *("adls.account-name", "adls.account-key", "adls.sas-token", "gcs.oauth2.token"),
}


def is_table(value: object) -> bool:
    return any(kind.__module__.startswith("pyiceberg.table") for kind in type(value).__mro__)


def locate(table: Any) -> tuple[str, dict[str, str] | None]:
    """Its name with its catalog's entry, or the metadata file of a table that has no catalog."""
    kinds = [kind.__name__ for kind in type(table.catalog).__mro__]
    if "NoopCatalog" in kinds:
        return table.metadata_location, None
    known = next((CATALOGS[kind] for kind in kinds if kind in CATALOGS), None)
    parts = [table.catalog.name, *table.name()]
    if known is None or any("." in part for part in parts):
        raise UnsupportedError(
            f"cannot open {'.'.join(parts)} of a {kinds[0]}; name its catalog in amoro.toml"
        )
    kind, starts = known
    options = {
        key: str(value)
        for key, value in table.catalog.properties.items()
        if key in STORAGE_OPTIONS or key.startswith(starts)
    }
    return ".".join(parts), {"format": "iceberg", "type": kind, **options}
