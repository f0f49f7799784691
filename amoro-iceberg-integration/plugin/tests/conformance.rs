//! The whole contract, on the linked format and on the plugin.

use std::sync::Arc;

use amoro_api::object_store::memory::InMemory;
use amoro_api::{CatalogConfig, CatalogRequest, Context, NewTable, Registry};
use amoro_conformance::{Suite, built_plugin, conformance_tests};

fn varied(mut table: NewTable, variant: u64) -> NewTable {
    if table.partitioning.is_empty() && variant % 3 == 2 {
        table.partitioning.push("bucket(2, id)".into());
    }
    table
        .with_property("format-version", ["2", "3"][variant as usize % 2])
        .with_property("commit.retry.min-wait-ms", "5")
        .with_sort_order((variant % 4 > 1).then_some("value DESC"))
}

#[test]
fn slow_checks_on_one_table() -> amoro_api::Result<()> {
    let suite = Suite::new(amoro_iceberg_integration::Iceberg::default())
        .with_tables(varied)
        .with_max_tables(1);
    ["model", "changes", "racing_writers", "lost_answers"]
        .iter()
        .try_for_each(|check| suite.clone().test("conformance::linked", check))
}

#[tokio::test]
async fn the_plugin_serves_its_catalog_as_the_linked_format_does() -> amoro_api::Result<()> {
    let (mut linked, mut loaded, mut replies) = (Registry::new(), Registry::new(), Vec::new());
    linked.register(Arc::new(amoro_iceberg_integration::Iceberg::default()));
    loaded.load_plugin(built_plugin("amoro_iceberg"))?;
    let context = Context::builder().store("memory://lake", Arc::new(InMemory::new())).build()?;
    let config =
        CatalogConfig::new("c", "iceberg", "filesystem").with_option("warehouse", "memory://lake");
    for registry in [linked, loaded] {
        let catalog = registry.open_catalog(&config, &context).await?;
        for path in ["/v1/config", "/v1/namespaces/db/tables/missing"] {
            replies.push(catalog.serve(&CatalogRequest::new("GET", path), &context).await?);
        }
    }
    assert_eq!([replies[0].status, replies[1].status], [200, 404]);
    assert_eq!(replies[..2], replies[2..]);
    Ok(())
}

mod linked {
    use super::*;

    conformance_tests!(
        Suite::new(amoro_iceberg_integration::Iceberg::default()).with_tables(varied);
        slow: #[ignore = "slow; .ci/full runs it"]
    );
}

mod loaded {
    use super::*;

    conformance_tests!(
        Suite::load(built_plugin("amoro_iceberg"), "iceberg")?.with_tables(varied).with_seed(1);
        slow: #[ignore = "slow; .ci/full runs it"]
    );
}
