//! The whole contract, on the linked format and on the plugin.

use amoro_conformance::{Suite, built_plugin, conformance_tests};

mod linked {
    use super::*;

    conformance_tests!(
        Suite::new(amoro_jsonlog::JsonLog);
        slow: #[ignore = "slow; .ci/full runs it"]
    );
}

mod loaded {
    use super::*;

    conformance_tests!(
        Suite::load(built_plugin("amoro_jsonlog"), "jsonlog")?;
        slow: #[ignore = "slow; .ci/full runs it"]
    );
}
