//! The whole contract, on the linked formats and on the plugin.

use amoro_api::NewTable;
use amoro_conformance::{Suite, built_plugin, conformance_tests};
use amoro_mixed_format::Mixed;

fn varied(table: NewTable, variant: u64) -> NewTable {
    // The checks of faults take the first four, and their time grows with the square of the files.
    let (base, change) = match variant % 9 {
        0..=3 => ("1", "1"),
        4 | 5 => ("4", "4"),
        6 => ("2", "8"),
        _ => ("4", "1"),
    };
    table
        .with_property("base.file-index.hash-bucket", base)
        .with_property("change.file-index.hash-bucket", change)
        .with_property("write.upsert.enabled", (variant % 3 != 2).to_string())
        .with_property("commit.retry.min-wait-ms", "5")
}

fn loaded(name: &str) -> amoro_api::Result<Suite> {
    Ok(Suite::load(built_plugin("amoro_mixed"), name)?.with_tables(varied))
}

#[test]
fn both_formats_load_and_compact() -> Result<(), Box<dyn std::error::Error>> {
    for name in ["mixed-iceberg", "mixed-hive"] {
        loaded(name)?.test(module_path!(), "convergence")?;
    }
    Ok(())
}

#[test]
fn slow_checks_on_one_table() -> amoro_api::Result<()> {
    let suite = Suite::new(Mixed::ICEBERG).with_tables(varied).with_max_tables(1);
    ["model", "changes"]
        .iter()
        .try_for_each(|check| suite.clone().test("conformance::iceberg_linked", check))
}

mod iceberg_linked {
    use super::*;

    conformance_tests!(
        Suite::new(Mixed::ICEBERG).with_tables(varied);
        slow: #[ignore = "slow; .ci/full runs it"]
    );
}

mod iceberg_loaded {
    use super::*;

    conformance_tests!(loaded("mixed-iceberg")?.with_seed(1), #[ignore = "slow; .ci/full runs it"]);
}

mod hive_linked {
    use super::*;

    conformance_tests!(
        Suite::new(Mixed::HIVE).with_tables(varied).with_seed(2);
        slow: #[ignore = "slow; .ci/full runs it"]
    );
}

mod hive_loaded {
    use super::*;

    conformance_tests!(loaded("mixed-hive")?.with_seed(3), #[ignore = "slow; .ci/full runs it"]);
}
