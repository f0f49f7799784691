//! The format `iceberg` as a plugin.

amoro_api::export_format!(amoro_iceberg_integration::Iceberg::default());
