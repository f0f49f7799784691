//! The formats `mixed-iceberg` and `mixed-hive` as a plugin.

use amoro_mixed_format::Mixed;

amoro_api::export_format!(Mixed::ICEBERG, Mixed::HIVE);
