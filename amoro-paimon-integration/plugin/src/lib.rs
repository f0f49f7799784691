//! The format `paimon` as a plugin.

amoro_api::export_format!(amoro_paimon_integration::Paimon::default());
