//! The format `hudi` as a plugin.

amoro_api::export_format!(amoro_hudi_integration::Hudi::default());
