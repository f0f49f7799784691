//! Changes to a table's metadata. Each patches the JSON, and is noted as a REST catalog takes it.

use std::collections::BTreeSet;
use std::sync::Arc;

use amoro_api::{Properties, Result};
use serde_json::{Value, json};

use super::{MAIN, Metadata, RawObject, RefRecord, STATISTICS, SnapshotId, SnapshotRecord};
use crate::order::SortOrder;
use crate::partition::{FIRST_FIELD_ID, Spec};
use crate::schema::TableSchema;

type Check = Box<dyn Fn(&Metadata) -> bool + Send + Sync>;

pub(crate) struct Edit {
    base: Arc<Metadata>,
    pub raw: RawObject,
    pub timestamp_ms: i64,
    /// The log of earlier metadata files is cut to those from this time on.
    pub log_from_ms: i64,
    updates: Vec<Value>,
    requirements: Vec<Value>,
    new_snapshot: Option<SnapshotId>,
    effects: Vec<Check>,
}

impl Edit {
    pub fn new(base: &Arc<Metadata>) -> Self {
        let uuid = base.uuid.iter().map(|uuid| json!({"type": "assert-table-uuid", "uuid": uuid}));
        Self {
            raw: base.raw.clone(),
            // Readers refuse a history that goes back in time, whoever's clock is wrong.
            timestamp_ms: chrono::Utc::now()
                .timestamp_millis()
                .max(base.last_updated_ms.saturating_add(1)),
            log_from_ms: i64::MIN,
            updates: Vec::new(),
            requirements: uuid.collect(),
            new_snapshot: None,
            effects: Vec::new(),
            base: base.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.updates.is_empty()
    }

    /// The metadata with the changes so far.
    pub fn result(&self) -> Result<Metadata> {
        Metadata::parse(self.raw.clone())
    }

    /// The body of a REST catalog's commit.
    #[cfg(feature = "rest")]
    pub fn to_request(&self) -> Value {
        json!({"requirements": self.requirements, "updates": self.updates})
    }

    /// Whether later metadata shows that this was committed.
    pub fn is_in(&self, metadata: &Metadata) -> bool {
        match self.new_snapshot {
            Some(id) => metadata.snapshot(id).is_some(),
            None => self.effects.iter().all(|holds| holds(metadata)),
        }
    }

    /// For metadata that was changed elsewhere. `effect` tells whether later metadata shows it.
    #[cfg(feature = "endpoint")]
    pub fn replace(
        &mut self,
        raw: RawObject,
        effect: impl Fn(&Metadata) -> bool + Send + Sync + 'static,
    ) {
        self.raw = raw;
        self.effects.push(Box::new(effect));
    }

    fn note(&mut self, update: Value, effect: impl Fn(&Metadata) -> bool + Send + Sync + 'static) {
        self.updates.push(update);
        self.effects.push(Box::new(effect));
    }

    fn require(&mut self, requirement: Value) {
        if !self.requirements.contains(&requirement) {
            self.requirements.push(requirement);
        }
    }

    /// Requires that `key` of the metadata, which the protocol calls `name`, has not changed.
    fn require_same(&mut self, name: &str, key: &str) -> Result<()> {
        if let Some(value) = self.base.raw.get::<i64>(key)? {
            self.require(json!({"type": format!("assert-{name}"), name: value}));
        }
        Ok(())
    }

    fn require_ref(&mut self, name: &str) {
        let id = self.base.refs.get(name).map(|found| found.snapshot_id);
        self.require(json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id}));
    }

    pub fn add_snapshot(&mut self, snapshot: &SnapshotRecord) -> Result<()> {
        self.raw.push("snapshots", snapshot)?;
        if let Some(sequence) = snapshot.sequence_number {
            self.raw.set("last-sequence-number", &sequence)?;
        }
        if let (Some(first), Some(rows)) = (snapshot.first_row_id, snapshot.added_rows) {
            self.raw.set("next-row-id", &first.saturating_add(rows))?;
        }
        self.updates.push(json!({"action": "add-snapshot", "snapshot": snapshot}));
        self.new_snapshot = Some(snapshot.snapshot_id);
        Ok(())
    }

    pub fn set_ref(&mut self, name: &str, to: RefRecord) -> Result<()> {
        let mut refs: RawObject = self.raw.get("refs")?.unwrap_or_default();
        match refs.get::<RawObject>(name)? {
            Some(mut moved) => {
                moved.set("snapshot-id", &to.snapshot_id).and_then(|()| refs.set(name, &moved))?
            }
            None => refs.set(name, &to)?,
        }
        if name == MAIN {
            self.raw.set("current-snapshot-id", &to.snapshot_id)?;
            self.raw.push(
                "snapshot-log",
                &json!({"timestamp-ms": self.timestamp_ms, "snapshot-id": to.snapshot_id}),
            )?;
        } else if let (false, Some(main)) = (refs.has(MAIN), self.base.refs.get(MAIN)) {
            // Readers infer main only while there are no refs at all.
            refs.set(MAIN, main)?;
        }
        self.raw.set("refs", &refs)?;
        self.require_ref(name);
        let (mut update, name) = (json!(to), name.to_owned());
        (update["action"], update["ref-name"]) = ("set-snapshot-ref".into(), name.clone().into());
        self.note(update, move |later| later.refs.get(&name) == Some(&to));
        Ok(())
    }

    pub fn remove_ref(&mut self, name: &str) -> Result<()> {
        let mut refs: RawObject = self.raw.get("refs")?.unwrap_or_default();
        refs.remove(name);
        self.require_ref(name);
        let name = name.to_owned();
        self.note(json!({"action": "remove-snapshot-ref", "ref-name": name}), move |later| {
            !later.refs.contains_key(&name)
        });
        self.raw.set("refs", &refs)
    }

    pub fn remove_snapshots(&mut self, ids: BTreeSet<SnapshotId>) -> Result<()> {
        let goes =
            |entry: &RawObject| entry.require("snapshot-id").is_ok_and(|id| ids.contains(&id));
        for key in STATISTICS.into_iter().chain(["snapshots", "snapshot-log"]) {
            let mut entries = self.raw.list(key)?;
            if let Some(last) = entries.iter().rposition(goes) {
                // A gap in the log would send time travel to the wrong snapshot.
                entries.drain(..if key == "snapshot-log" { last } else { 0 });
                entries.retain(|entry| !goes(entry));
                self.raw.set(key, &entries)?;
            }
        }
        // A server drops a ref that has moved to a removed snapshot.
        self.base.clone().refs.keys().for_each(|name| self.require_ref(name));
        let update = json!({"action": "remove-snapshots", "snapshot-ids": ids});
        self.note(update, move |later| ids.iter().all(|id| later.snapshot(*id).is_none()));
        Ok(())
    }

    /// For the new snapshot.
    pub fn add_statistics(&mut self, file: Value) -> Result<()> {
        self.raw.push("statistics", &file)?;
        self.updates.push(json!({"action": "set-statistics", "snapshot-id": file["snapshot-id"], "statistics": file}));
        Ok(())
    }

    /// With no value, removes it.
    pub fn set_property(&mut self, key: &str, value: Option<String>) -> Result<()> {
        let mut properties: RawObject = self.raw.get("properties")?.unwrap_or_default();
        let update = match &value {
            Some(value) => {
                properties.set(key, value)?;
                json!({"action": "set-properties", "updates": Properties::from([(key.into(), value.clone())])})
            }
            None => {
                properties.remove(key);
                json!({"action": "remove-properties", "removals": [key]})
            }
        };
        let key = key.to_owned();
        self.note(update, move |later| later.properties.get(&key) == value.as_ref());
        self.raw.set("properties", &properties)
    }

    /// Early v1 tables lack the lists that later changes add to.
    pub fn add_missing_lists(&mut self) -> Result<()> {
        let (base, mut schema) = (&self.base, self.base.schema.json.clone());
        schema["schema-id"] = base.schema.id.into();
        let specs: Vec<_> = base.specs.values().map(|bound| &bound.spec).collect();
        let partition_ids = specs.iter().flat_map(|spec| &spec.fields).map(|field| field.field_id);
        for (key, value) in [
            ("table-uuid", json!(uuid::Uuid::new_v4().to_string())),
            ("schemas", json!([schema])),
            ("current-schema-id", json!(base.schema.id)),
            ("partition-specs", json!(specs)),
            ("default-spec-id", json!(base.default_spec.spec.spec_id)),
            ("last-partition-id", json!(partition_ids.max().unwrap_or(FIRST_FIELD_ID - 1))),
            ("sort-orders", json!([SortOrder::default()])),
            ("default-sort-order-id", json!(0)),
        ] {
            if !self.raw.has(key) {
                self.raw.set(key, &value)?;
            }
        }
        Ok(())
    }

    pub fn upgrade(&mut self, version: u8) -> Result<()> {
        self.add_missing_lists()?;
        self.raw.set("last-sequence-number", &self.base.last_sequence_number)?;
        if version > 2 {
            self.raw.set("next-row-id", &0)?;
        }
        ["schema", "partition-spec"].into_iter().for_each(|key| self.raw.remove(key));
        let update = json!({"action": "upgrade-format-version", "format-version": version});
        self.note(update, move |later| later.format_version >= version);
        self.raw.set("format-version", &version)
    }

    /// `schema` has an id that is new.
    pub fn set_schema(&mut self, schema: Value, last_column_id: i32) -> Result<()> {
        self.add_missing_lists()?;
        self.raw.push("schemas", &schema)?;
        self.raw.set("current-schema-id", &schema["schema-id"])?;
        self.raw.set("last-column-id", &last_column_id)?;
        if self.raw.has("schema") {
            self.raw.set("schema", &schema)?;
        }
        self.require_same("current-schema-id", "current-schema-id")?;
        self.require_same("last-assigned-field-id", "last-column-id")?;
        self.updates.push(
            json!({"action": "add-schema", "schema": schema, "last-column-id": last_column_id}),
        );
        let TableSchema { id, arrow, .. } = TableSchema::parse(schema)?;
        self.note(json!({"action": "set-current-schema", "schema-id": -1}), move |later| {
            // A server may take an earlier schema back rather than add an equal one.
            let is_ours = |other: i32| other >= id || other == later.schema.id;
            later.schemas.iter().any(|schema| schema.arrow == arrow && is_ours(schema.id))
        });
        Ok(())
    }

    pub fn add_spec(&mut self, spec: &Spec) -> Result<()> {
        self.add_missing_lists()?;
        self.raw.push("partition-specs", spec)?;
        let ids = spec
            .fields
            .iter()
            .map(|field| field.field_id)
            .chain(self.raw.get("last-partition-id")?);
        self.raw.set("last-partition-id", &ids.max())?;
        self.require_same("last-assigned-partition-id", "last-partition-id")?;
        self.require_same("default-spec-id", "default-spec-id")?;
        self.updates.push(json!({"action": "add-spec", "spec": spec}));
        Ok(())
    }

    pub fn set_default_spec(&mut self, spec: Spec) -> Result<()> {
        self.raw.set("default-spec-id", &spec.spec_id)?;
        if self.raw.has("partition-spec") {
            self.raw.set("partition-spec", &spec.fields)?;
        }
        self.require_same("default-spec-id", "default-spec-id")?;
        self.require_same("current-schema-id", "current-schema-id")?;
        let id = if self.base.specs.contains_key(&spec.spec_id) { spec.spec_id } else { -1 };
        let update = json!({"action": "set-default-spec", "spec-id": id});
        self.note(update, move |later| later.default_spec.spec.fields == spec.fields);
        Ok(())
    }

    /// Does nothing if the table has an order with this id.
    pub fn add_sort_order(&mut self, order: &SortOrder) -> Result<()> {
        self.add_missing_lists()?;
        let known: Vec<SortOrder> = self.raw.require("sort-orders")?;
        if !known.iter().any(|known| known.order_id == order.order_id) {
            self.raw.push("sort-orders", order)?;
            self.require_same("default-sort-order-id", "default-sort-order-id")?;
            self.updates.push(json!({"action": "add-sort-order", "sort-order": order}));
        }
        Ok(())
    }

    pub fn set_sort_order(&mut self, order: SortOrder) -> Result<()> {
        let before = self.updates.len();
        self.add_sort_order(&order)?;
        self.raw.set("default-sort-order-id", &order.order_id)?;
        self.require_same("current-schema-id", "current-schema-id")?;
        let id = if self.updates.len() == before { order.order_id } else { -1 };
        let update = json!({"action": "set-default-sort-order", "sort-order-id": id});
        self.note(update, move |later| later.sort_order.fields == order.fields);
        Ok(())
    }
}
