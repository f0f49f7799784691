//! The whole contract, on the linked format and on the plugin.

use amoro_api::NewTable;
use amoro_conformance::{Suite, built_plugin, conformance_tests};

fn varied(mut table: NewTable, variant: u64) -> NewTable {
    let (version, kind) = match variant % 7 {
        0 | 5 => ("9", "MERGE_ON_READ"),
        1 | 3 => ("6", "MERGE_ON_READ"),
        2 => ("8", "COPY_ON_WRITE"),
        4 => ("8", "MERGE_ON_READ"),
        _ => ("6", "COPY_ON_WRITE"),
    };
    table.properties.insert("hoodie.table.version".into(), version.into());
    table.properties.insert("hoodie.table.type".into(), kind.into());
    table
}

#[test]
fn slow_checks_on_one_table() -> amoro_api::Result<()> {
    let suite =
        Suite::new(amoro_hudi_integration::Hudi::default()).with_tables(varied).with_max_tables(1);
    ["model", "changes"]
        .iter()
        .try_for_each(|check| suite.clone().test("conformance::linked", check))
}

mod linked {
    use super::*;

    conformance_tests!(
        Suite::new(amoro_hudi_integration::Hudi::default()).with_tables(varied);
        slow: #[ignore = "slow; .ci/full runs it"]
    );
}

mod loaded {
    use super::*;

    conformance_tests!(
        Suite::load(built_plugin("amoro_hudi"), "hudi")?.with_tables(varied).with_seed(1),
        #[ignore = "slow; .ci/full runs it"]
    );
}
