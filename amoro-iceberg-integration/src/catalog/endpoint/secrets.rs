//! What a client is not shown.

use amoro_api::{Properties, Result, without_secrets};

use crate::metadata::{LenientProperties, RawObject, properties_of};
use crate::settings::FOLDER_PROPERTIES;

/// Secrets are left out and not masked, since an engine would sign its requests with the mask.
pub(super) fn public(properties: &Properties) -> Properties {
    let masked = without_secrets(properties);
    let is_public = |(key, value): &(&String, &String)| {
        let is_folder = *key == "location" || FOLDER_PROPERTIES.contains(&key.as_str());
        masked.get(*key) == Some(*value)
            // A column may well be called `order_key`.
            || (key.starts_with("write.") && key.contains(".column."))
            // Azure's folders have an `@` with no login before it.
            || (is_folder && !has_password(value))
    };
    properties.iter().filter(is_public).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn has_password(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.contains("password=") || rest.split_once('@').is_some_and(|(login, _)| login.contains(':'))
}

/// Table metadata without the secrets in its properties and in its snapshots' summaries.
pub(super) fn public_metadata(mut raw: RawObject) -> Result<RawObject> {
    raw.set("properties", &public(&properties_of(&raw)?))?;
    let (mut snapshots, mut has_changed) = (raw.list("snapshots")?, false);
    for snapshot in &mut snapshots {
        let summary = snapshot.get::<LenientProperties>("summary")?;
        let summary = summary.unwrap_or_default().0;
        let shown = public(&summary);
        if shown.len() < summary.len() {
            snapshot.set("summary", &shown)?;
            has_changed = true;
        }
    }
    if has_changed {
        raw.set("snapshots", &snapshots)?;
    }
    Ok(raw)
}
