//! Table metadata while a client's updates are applied to it. What they do not name stays as it is.

use amoro_api::{Error, Properties, Result};
use serde_json::{Value, json};

use super::definition;
use super::snapshots::History;
use crate::metadata::{Metadata, RawObject, parse_version};
use crate::order::SortOrder;
use crate::partition::{FIRST_FIELD_ID, Spec};
use crate::settings::normalize_stored;

/// Besides removals of snapshots, which Java sends one by one.
const MAX_UPDATES: usize = 10_000;
const FORMAT_VERSION: &str = "format-version";

/// The keys of a list in the metadata of which one entry is in force.
#[derive(Clone, Copy)]
struct Versioned {
    what: &'static str,
    list: &'static str,
    id: &'static str,
    current: &'static str,
}

const SCHEMAS: Versioned =
    Versioned { what: "schema", list: "schemas", id: "schema-id", current: "current-schema-id" };
const SPECS: Versioned = Versioned {
    what: "partition spec",
    list: "partition-specs",
    id: "spec-id",
    current: "default-spec-id",
};
const ORDERS: Versioned = Versioned {
    what: "sort order",
    list: "sort-orders",
    id: "order-id",
    current: "default-sort-order-id",
};

pub(super) struct Draft {
    raw: RawObject,
    version: u8,
    properties: RawObject,
    history: History,
    /// The ids that the updates so far gave, each with its list's key.
    added: Vec<(&'static str, i32)>,
}

impl Draft {
    /// The first metadata of a table, from updates that describe all of it.
    pub fn create(updates: &[RawObject]) -> Result<Metadata> {
        let is_upgrade = |update: &&RawObject| is_action(update, "upgrade-format-version");
        let version = match updates.iter().find(is_upgrade) {
            Some(update) => parse_version(&update.require::<i64>(FORMAT_VERSION)?.to_string())?,
            None => 2,
        };
        let now = chrono::Utc::now().timestamp_millis();
        let mut raw = RawObject::default();
        for (key, value) in [
            (FORMAT_VERSION, json!(version)),
            ("last-updated-ms", json!(now)),
            ("last-column-id", json!(0)),
            ("last-partition-id", json!(FIRST_FIELD_ID - 1)),
            ("metadata-log", json!([])),
        ] {
            raw.set(key, &value)?;
        }
        let mut draft = Self::new(raw, None, now)?;
        draft.apply_all(updates)?;
        draft.fill_in()?;
        draft.finish(None)
    }

    /// What `updates` make of `base`. `complete` is its JSON with all that early writers left out.
    pub fn change(
        base: &Metadata,
        complete: RawObject,
        updates: &[RawObject],
        now_ms: i64,
    ) -> Result<Metadata> {
        let mut draft = Self::new(complete, Some(base), now_ms)?;
        draft.apply_all(updates)?;
        draft.finish(Some(base))
    }

    fn new(raw: RawObject, base: Option<&Metadata>, now_ms: i64) -> Result<Self> {
        Ok(Self {
            version: raw.require(FORMAT_VERSION)?,
            properties: raw.get("properties")?.unwrap_or_default(),
            history: History::new(&raw, base, now_ms)?,
            added: Vec::new(),
            raw,
        })
    }

    fn apply_all(&mut self, updates: &[RawObject]) -> Result<()> {
        let counted = updates.iter().filter(|update| !is_action(update, "remove-snapshots"));
        if counted.count() > MAX_UPDATES {
            return Err(Error::invalid(format!("a commit has at most {MAX_UPDATES} updates")));
        }
        updates.iter().try_for_each(|update| {
            let action: String = update.require("action")?;
            self.apply(&action, update).map_err(|e| e.context(format!("the update `{action}`")))
        })
    }

    fn apply(&mut self, action: &str, update: &RawObject) -> Result<()> {
        match action {
            "assign-uuid" => self.assign_uuid(&update.require::<String>("uuid")?),
            "upgrade-format-version" => {
                self.upgrade(&update.require::<i64>(FORMAT_VERSION)?.to_string())
            }
            "add-schema" => {
                self.add_schema(update.require("schema")?, update.get("last-column-id")?)
            }
            "set-current-schema" => self.choose(SCHEMAS, update.require("schema-id")?),
            "remove-schemas" => self.remove(SCHEMAS, update.require("schema-ids")?),
            "add-spec" => self.add_spec(update.require("spec")?),
            "set-default-spec" => self.choose(SPECS, update.require("spec-id")?),
            "remove-partition-specs" => self.remove(SPECS, update.require("spec-ids")?),
            "add-sort-order" => self.add_order(update.require("sort-order")?),
            "set-default-sort-order" => self.choose(ORDERS, update.require("sort-order-id")?),
            "set-location" => {
                let location: String = update.require("location")?;
                self.raw.set("location", &location.trim_end_matches('/'))
            }
            "set-properties" => self.set_properties(update.require("updates")?),
            "remove-properties" => {
                let keys: Vec<String> = update.require("removals")?;
                keys.iter().for_each(|key| self.properties.remove(key));
                Ok(())
            }
            "add-snapshot" => self.history.add(update.require("snapshot")?, self.version),
            "remove-snapshots" => {
                self.history.remove(update.require("snapshot-ids")?);
                Ok(())
            }
            "set-snapshot-ref" => self.history.set_ref(update),
            "remove-snapshot-ref" => {
                self.history.remove_ref(&update.require::<String>("ref-name")?);
                Ok(())
            }
            "set-statistics" | "set-partition-statistics" => {
                let list = action.trim_start_matches("set-");
                self.history.set_statistics(list, update.require(list)?)
            }
            "remove-statistics" | "remove-partition-statistics" => {
                let list = action.trim_start_matches("remove-");
                self.history.remove_statistics(list, update.require("snapshot-id")?);
                Ok(())
            }
            "add-encryption-key" | "remove-encryption-key" => {
                Err(Error::invalid("encrypted tables are not supported"))
            }
            _ => Err(Error::invalid("it is not known")),
        }
    }

    fn assign_uuid(&mut self, uuid: &str) -> Result<()> {
        let parsed = uuid::Uuid::try_parse(uuid)
            .map_err(|_| Error::invalid(format!("`{uuid}` is not a UUID")))?;
        match self.raw.get::<String>("table-uuid")? {
            Some(own) if own.eq_ignore_ascii_case(uuid) => Ok(()),
            Some(_) => Err(Error::invalid("a table keeps its UUID")),
            None => self.raw.set("table-uuid", &parsed.to_string()),
        }
    }

    fn upgrade(&mut self, version: &str) -> Result<()> {
        match parse_version(version)? {
            earlier if earlier < self.version => {
                Err(Error::invalid("a table cannot go back to an earlier format"))
            }
            version => {
                self.version = version;
                self.raw.set(FORMAT_VERSION, &version)
            }
        }
    }

    fn set_properties(&mut self, mut properties: Properties) -> Result<()> {
        if let Some(version) = properties.remove(FORMAT_VERSION) {
            self.upgrade(&version)?;
        }
        let normal = normalize_stored(&properties)?;
        normal.iter().try_for_each(|(key, value)| self.properties.set(key, value))
    }

    fn add_schema(&mut self, schema: Value, last_column_id: Option<i32>) -> Result<()> {
        let highest = definition::check_schema(&schema, self.version)?;
        let last = [self.raw.get("last-column-id")?, last_column_id, Some(highest)];
        self.raw.set("last-column-id", &last.into_iter().max())?;
        self.add(SCHEMAS, schema, |one, other| {
            let key = |schema: &Value| {
                schema["identifier-field-ids"].as_array().cloned().unwrap_or_default()
            };
            one["fields"] == other["fields"] && key(one) == key(other)
        })
    }

    fn add_spec(&mut self, mut spec: Value) -> Result<()> {
        let mut last: i64 = self.raw.require("last-partition-id")?;
        let given = definition::fields(&mut spec)?.iter().filter_map(|f| f["field-id"].as_i64());
        last = given.fold(last, i64::max);
        for field in definition::fields(&mut spec)? {
            if field["field-id"].is_null() {
                last = last.saturating_add(1);
                field["field-id"] = last.into();
            }
        }
        self.raw.set("last-partition-id", &last)?;
        self.add(SPECS, spec, |one, other| one["fields"] == other["fields"])
    }

    fn add_order(&mut self, mut order: Value) -> Result<()> {
        // Id 0 is kept for no order.
        let id = match definition::fields(&mut order)?.is_empty() {
            true => 0,
            false => order["order-id"].as_i64().unwrap_or(1).max(1),
        };
        order["order-id"] = id.into();
        self.add(ORDERS, order, |one, other| one["fields"] == other["fields"])
    }

    /// An entry keeps its id if that is free, since the client's manifests may name it already.
    fn add(
        &mut self,
        kind: Versioned,
        mut entry: Value,
        is_same: impl Fn(&Value, &Value) -> bool,
    ) -> Result<()> {
        let known: Vec<Value> = self.raw.get(kind.list)?.unwrap_or_default();
        let id_of = |entry: &Value| i32::try_from(entry[kind.id].as_i64()?).ok();
        let ids: Vec<_> = known.iter().filter_map(id_of).collect();
        let id = match known.iter().find(|other| is_same(other, &entry)).and_then(id_of) {
            Some(equal) => equal,
            None => {
                let next = ids.iter().max().map_or(Some(0), |id| id.checked_add(1));
                let id = id_of(&entry).filter(|id| *id >= 0 && !ids.contains(id)).or(next);
                let id = id.ok_or_else(|| Error::invalid("no id is left"))?;
                entry[kind.id] = id.into();
                self.raw.push(kind.list, &entry)?;
                id
            }
        };
        self.added.push((kind.list, id));
        Ok(())
    }

    /// -1 stands for the one that was added last.
    fn choose(&mut self, kind: Versioned, id: i32) -> Result<()> {
        let last_added = self.added.iter().rfind(|(list, _)| *list == kind.list);
        let id = last_added.filter(|_| id == -1).map_or(id, |(_, added)| *added);
        self.entry(kind, id)?;
        self.raw.set(kind.current, &id)
    }

    fn entry(&self, kind: Versioned, id: i32) -> Result<RawObject> {
        let has_id = |entry: &RawObject| entry.get(kind.id).is_ok_and(|own| own == Some(id));
        let found = self.raw.list(kind.list)?.into_iter().find(has_id);
        found.ok_or_else(|| Error::invalid(format!("the table has no {} {id}", kind.what)))
    }

    fn remove(&mut self, kind: Versioned, ids: Vec<i32>) -> Result<()> {
        if self.raw.get(kind.current)?.is_some_and(|current| ids.contains(&current)) {
            return Err(Error::invalid(format!("the table's current {} must stay", kind.what)));
        }
        let mut entries = self.raw.list(kind.list)?;
        entries.retain(|entry| !entry.require(kind.id).is_ok_and(|id| ids.contains(&id)));
        self.raw.set(kind.list, &entries)
    }

    /// What a new table has if its updates say nothing of it.
    fn fill_in(&mut self) -> Result<()> {
        if !self.raw.has("table-uuid") {
            self.assign_uuid(&uuid::Uuid::new_v4().to_string())?;
        }
        if !self.raw.has(SPECS.list) {
            self.add_spec(json!(Spec { spec_id: 0, fields: Vec::new() }))?;
        }
        if !self.raw.has(ORDERS.list) {
            self.add_order(json!(SortOrder::default()))?;
        }
        for kind in [SCHEMAS, SPECS, ORDERS] {
            if !self.raw.has(kind.list) {
                return Err(Error::invalid(format!("a new table needs a {}", kind.what)));
            }
            if !self.raw.has(kind.current) {
                self.choose(kind, -1)?;
            }
        }
        Ok(())
    }

    fn finish(mut self, base: Option<&Metadata>) -> Result<Metadata> {
        self.raw.set("properties", &self.properties)?;
        // Readers of v1 may know only these two.
        if self.version == 1 {
            let [schema, spec] =
                [SCHEMAS, SPECS].map(|kind| self.entry(kind, self.raw.require(kind.current)?));
            self.raw.set("schema", &schema?)?;
            self.raw.set("partition-spec", &spec?.list("fields")?)?;
        } else {
            ["schema", "partition-spec"].into_iter().for_each(|key| self.raw.remove(key));
        }
        self.history.write(&mut self.raw, self.version)?;
        let next = Metadata::parse(self.raw)?;
        definition::check_change(base, &next)?;
        Ok(next)
    }
}

pub(super) fn is_action(update: &RawObject, action: &str) -> bool {
    update.require::<String>("action").is_ok_and(|own| own == action)
}
