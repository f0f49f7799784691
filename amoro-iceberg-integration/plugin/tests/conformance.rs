//! The whole contract, on the linked format and on the plugin.

use amoro_api::NewTable;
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

mod linked {
    use super::*;

    conformance_tests!(
        Suite::new(amoro_iceberg_integration::Iceberg::default()).with_tables(varied)
    );
}

mod loaded {
    use super::*;

    conformance_tests!(
        Suite::load(built_plugin("amoro_iceberg"), "iceberg")?.with_tables(varied).with_seed(1);
        slow: #[ignore = "slow; .ci/full runs it"]
    );
}
