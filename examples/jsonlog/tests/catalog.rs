//! The catalog of folders that a format with none of its own gets.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use amoro_api::arrow_schema::{DataType, Field, Schema};
use amoro_api::{
    AlterOptions, Catalog, CatalogAlteration, CatalogConfig, Context, ErrorKind, NewTable, Origin,
    Registry, Result, TableName,
};

const TARGET: &str = "self-optimizing.target-size";

async fn open(config: &CatalogConfig, context: &Context) -> Result<Arc<dyn Catalog>> {
    let mut registry = Registry::new();
    registry.load_plugin(amoro_conformance::built_plugin("amoro_jsonlog"))?;
    registry.open_catalog(config, context).await
}

fn setting() -> (tempfile::TempDir, CatalogConfig, Context) {
    let folder = tempfile::tempdir().unwrap();
    let config = CatalogConfig::new("c", "jsonlog", "filesystem")
        .with_option("warehouse", folder.path().to_str().unwrap());
    (folder, config, Context::builder().build().unwrap())
}

fn definition() -> NewTable {
    NewTable::new("jsonlog", Schema::new(vec![Field::new("n", DataType::Int64, true)]).into())
}

fn name(text: &str) -> TableName {
    text.parse().unwrap()
}

#[tokio::test]
async fn table_defaults_give_way_to_a_tables_own() {
    let (_folder, config, context) = setting();
    let catalog = open(&config.with_table_default(TARGET, "3MiB"), &context).await.unwrap();
    for (table, new, due) in [
        ("db.plain", definition(), ("3MiB", Origin::Catalog)),
        ("db.own", definition().with_property(TARGET, "5MiB"), ("5MiB", Origin::Table)),
    ] {
        catalog.create_table(&name(table), &new, &context).await.unwrap();
        let table = catalog.open_table(&name(table), &Default::default(), &context).await.unwrap();
        let settings = table.describe(&context).await.unwrap().settings;
        let found = settings.iter().find(|setting| setting.key == TARGET).unwrap();
        assert_eq!((found.value.as_str(), found.origin), due);
    }
}

#[tokio::test]
async fn what_is_no_table_is_neither_listed_nor_built_on() {
    let (folder, config, context) = setting();
    let catalog = open(&config, &context).await.unwrap();
    std::fs::create_dir_all(folder.path().join("db/notes")).unwrap();
    std::fs::write(folder.path().join("db/notes/today.md"), "").unwrap();
    catalog.create_table(&name("db.t"), &definition(), &context).await.unwrap();
    assert_eq!(catalog.tables(&context).await.unwrap(), [name("db.t")]);
    for (table, kind) in
        [("db.notes", ErrorKind::AlreadyExists), ("a.b.t", ErrorKind::InvalidInput)]
    {
        let created = catalog.create_table(&name(table), &definition(), &context).await;
        assert_eq!(created.unwrap_err().kind(), kind);
        let opened = catalog.open_table(&name(table), &Default::default(), &context).await;
        assert_eq!(opened.unwrap_err().kind(), ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn a_purge_removes_the_folder_unless_the_catalog_forbids_deleting() {
    let (folder, config, context) = setting();
    let (catalog, table) = (open(&config, &context).await.unwrap(), name("db.t"));
    let purge = CatalogAlteration::PurgeTable(table.clone());
    catalog.create_table(&table, &definition(), &context).await.unwrap();
    let careful = open(&config.with_table_default("gc.enabled", "false"), &context).await.unwrap();
    let refusal = careful.alter(&purge, &AlterOptions::new(), &context).await.unwrap_err();
    assert!(refusal.to_string().contains("gc.enabled=false"));
    assert_eq!(
        catalog.alter(&purge, &AlterOptions::new(), &context).await.unwrap().cleanup.files_deleted,
        1
    );
    assert!(!folder.path().join("db/t").exists());
    catalog.create_table(&table, &definition(), &context).await.unwrap();
}

#[tokio::test]
async fn it_refuses_what_folders_cannot_do() {
    use CatalogAlteration::*;
    let (_folder, config, context) = setting();
    let (catalog, db) = (open(&config, &context).await.unwrap(), || vec!["db".to_owned()]);
    catalog.create_table(&name("db.t"), &definition(), &context).await.unwrap();
    for alteration in [
        DropTable(name("db.t")),
        RenameTable(name("db.t"), name("db.u")),
        DropNamespace(db()),
        CreateNamespace(vec!["new".into()], [("owner".into(), "me".into())].into()),
    ] {
        let refusal = catalog.alter(&alteration, &AlterOptions::new(), &context).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Unsupported, "{alteration:?}");
    }
    assert_eq!(catalog.namespaces(&context).await.unwrap(), [db()]);
    let unknown = open(&config.with_option("uri", "x"), &context).await.unwrap_err();
    assert!(unknown.to_string().contains("`uri`"));
    let other = open(&CatalogConfig::new("c", "jsonlog", "hive"), &context).await.unwrap_err();
    assert!(other.to_string().contains("`filesystem`"));
}
