//! Changes to a table's partitioning.

use amoro_api::Result;

use crate::metadata::{Edit, Metadata, next_id};
use crate::partition::{FIRST_FIELD_ID, Spec, SpecField};

pub(super) fn set(edit: &mut Edit, metadata: &Metadata, expressions: &[String]) -> Result<()> {
    let (is_v1, current) = (metadata.format_version == 1, &metadata.default_spec.spec);
    let known: Vec<_> = metadata.specs.values().flat_map(|bound| &bound.spec.fields).collect();
    let ids =
        known.iter().map(|field| field.field_id).chain(metadata.raw.get("last-partition-id")?);
    let mut last_id = ids.max().unwrap_or(FIRST_FIELD_ID - 1);
    let mut fields = Vec::new();
    for wanted in metadata.schema.columns().spec_fields(expressions)? {
        let is_same = |field: &&SpecField| {
            field.source_id == wanted.source_id && field.transform == wanted.transform
        };
        let earlier = current.fields.iter().find(is_same).or(known
            .iter()
            .copied()
            .find(is_same)
            .filter(|_| !is_v1));
        if let Some(earlier) = earlier {
            fields.push(earlier.clone());
            continue;
        }
        last_id = next_id(last_id, "partition field")?;
        // Engines join the fields of all specs into one struct, in which names must differ.
        let is_taken = known.iter().any(|field| field.name == wanted.name);
        let name = if is_taken { format!("{}_{last_id}", wanted.name) } else { wanted.name };
        fields.push(SpecField { name, field_id: last_id, ..wanted });
    }
    // In v1 a field keeps its place for good, and is dropped by making it void.
    if is_v1 {
        let dropped = current.fields.iter().filter(|field| !fields.contains(field));
        let void: Vec<_> =
            dropped.map(|field| SpecField { transform: "void".into(), ..field.clone() }).collect();
        fields.extend(void);
        fields.sort_by_key(|field| field.field_id);
    }
    if fields == current.fields {
        return Ok(());
    }
    if let Some(equal) = metadata.specs.values().find(|bound| bound.spec.fields == fields) {
        return edit.set_default_spec(equal.spec.clone());
    }
    let spec = Spec { spec_id: metadata.next_spec_id()?, fields };
    edit.add_spec(&spec)?;
    edit.set_default_spec(spec)
}
