//! The whole contract, on the linked format and on the plugin.

use amoro_api::NewTable;
use amoro_conformance::{Suite, built_plugin, conformance_tests};

/// Not deletion vectors, which hide new rows until they are compacted.
fn varied(mut table: NewTable, variant: u64) -> NewTable {
    let options: &[_] = match (table.key.is_empty(), variant / 5 % 4) {
        (false, 0) => &[("num-sorted-run.compaction-trigger", "3")],
        (false, 1) => &[("bucket", "3"), ("changelog-producer", "lookup")],
        (false, 2) => &[("bucket", "2"), ("changelog-producer", "full-compaction")],
        (false, _) => &[("changelog-producer", "input")],
        (true, 0) => &[],
        (true, 1 | 2) => &[("bucket", "2"), ("bucket-key", "id")],
        (true, _) => &[("row-tracking.enabled", "true")],
    };
    let all = options.iter().chain(&[("write-only", "true")]);
    table.properties.extend(all.map(|(key, value)| (key.to_string(), value.to_string())));
    table
}

#[test]
fn slow_checks_on_one_table() -> amoro_api::Result<()> {
    let suite = Suite::new(amoro_paimon_integration::Paimon::default())
        .with_tables(varied)
        .with_max_tables(1);
    ["model", "changes"]
        .iter()
        .try_for_each(|check| suite.clone().test("conformance::linked", check))
}

mod linked {
    use super::*;

    conformance_tests!(
        Suite::new(amoro_paimon_integration::Paimon::default()).with_tables(varied);
        slow: #[ignore = "slow; .ci/full runs it"]
    );
}

mod loaded {
    use super::*;

    conformance_tests!(
        Suite::load(built_plugin("amoro_paimon"), "paimon")?.with_tables(varied).with_seed(1),
        #[ignore = "slow; .ci/full runs it"]
    );
}
