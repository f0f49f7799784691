//! The JSON of the values that have none in public, since they hold Arrow types or secrets.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::{Message, malformed};
use crate::{
    Action, Alteration, CatalogConfig, Error, ErrorKind, Health, NewTable, Properties, Ref,
    RefKind, Report, Result, Schedule, Setting, Skipped, TableInfo,
};

#[derive(Serialize, Deserialize)]
pub(super) struct WireError {
    /// Text, since the other side may know more kinds.
    kind: Value,
    message: String,
    #[serde(default)]
    retryable: bool,
}

impl From<&Error> for WireError {
    fn from(error: &Error) -> Self {
        let kind = serde_json::json!(error.kind());
        Self { kind, message: error.to_string(), retryable: error.is_retryable() }
    }
}

impl From<WireError> for Error {
    fn from(error: WireError) -> Self {
        let kind = serde_json::from_value(error.kind).unwrap_or(ErrorKind::Internal);
        Self::new(kind, error.message).with_retryable(error.retryable)
    }
}

/// What a host's context allows.
#[derive(Serialize, Deserialize)]
pub(super) struct Limits {
    pub threads: usize,
    pub memory: u64,
    pub spill_dir: String,
}

/// A file in the host's storage.
#[derive(Serialize, Deserialize)]
pub(super) struct WireFile {
    pub location: crate::Location,
    pub bytes: u64,
    pub modified_ms: i64,
    #[serde(flatten)]
    pub revision: Revision,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Revision {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub e_tag: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Part {
    Nothing,
    Range(u64, u64),
    From(u64),
    Last(u64),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Condition {
    Absent,
    Unchanged(Revision),
}

impl Message {
    /// As [`get`](Self::get), but refuses what a later release sets and this one would ignore.
    pub fn options<T: Serialize + DeserializeOwned>(&self, key: &str) -> Result<T> {
        let too_new = |what: &dyn std::fmt::Display| {
            Error::unsupported(format!("the plugin is too old for {what}; upgrade it"))
        };
        let given: Value = self.get(key)?;
        let options = T::deserialize(&given).map_err(|_| too_new(&format!("this `{key}`")))?;
        match ignored(&given, &serde_json::json!(options)) {
            Some(name) => Err(too_new(&format!("the option `{name}`"))),
            None => Ok(options),
        }
    }

    /// A report with no outcome would pass for one with nothing to do.
    pub fn report(&self) -> Result<Report> {
        match self.get::<Value>("report")?.get("outcome") {
            Some(_) => self.get("report"),
            None => Err(malformed("its report has no outcome")),
        }
    }

    /// Skips the actions that only a later release has.
    pub fn schedule(&self) -> Result<Schedule> {
        let (mut json, mut skipped) = (self.get::<Value>("schedule")?, Vec::new());
        if let Some(actions) = json.get_mut("actions").and_then(Value::as_array_mut) {
            let is_unknown = |action: &mut Value| {
                Action::deserialize(&*action)
                    .map_or(true, |known| ignored(action, &serde_json::json!(known)).is_some())
            };
            for action in actions.extract_if(.., is_unknown) {
                let name = action.as_object().and_then(|action| action.keys().next().cloned());
                skipped
                    .push(Skipped::new(name.unwrap_or_default(), "this amoro is too old for it"));
            }
        }
        let mut schedule =
            Schedule::deserialize(json).map_err(|e| malformed("its schedule").with_source(e))?;
        schedule.skipped.extend(skipped);
        Ok(schedule)
    }

    pub fn with_info(self, info: TableInfo) -> Result<Self> {
        Ok(self.with_schema(&info.schema)?.with("table", &Info(info)))
    }

    pub fn info(&self) -> Result<TableInfo> {
        Ok(TableInfo { schema: self.schema()?, ..self.get::<Info>("table")?.0 })
    }

    pub fn with_new_table(self, table: &NewTable) -> Result<Self> {
        self.with("table", &New(table.clone())).with_schema(&table.schema)
    }

    pub fn new_table(&self) -> Result<NewTable> {
        Ok(NewTable { schema: self.schema()?, ..self.options::<New>("table")?.0 })
    }

    pub fn with_catalog(self, config: &CatalogConfig) -> Self {
        self.with("catalog", &Config(config.clone()))
    }

    pub fn catalog(&self) -> Result<CatalogConfig> {
        Ok(self.options::<Config>("catalog")?.0)
    }

    /// The schema has a field for each alteration that needs a column or a type.
    pub fn with_alterations(self, alterations: &[Alteration]) -> Result<Self> {
        let fields = alterations.iter().filter_map(|alteration| match alteration {
            Alteration::AddColumn(field) => Some(field.clone()),
            Alteration::WidenColumn(name, to) => Some(Field::new(name, to.clone(), true)),
            _ => None,
        });
        let all: Vec<_> = alterations.iter().cloned().map(Alter).collect();
        self.with("alterations", &all).with_schema(&Schema::new(fields.collect::<Vec<_>>()))
    }

    pub fn alterations(&self) -> Result<Vec<Alteration>> {
        let schema = self.schema()?;
        let mut fields = schema.fields().iter().map(|field| field.as_ref().clone());
        let mut field = || fields.next().ok_or_else(|| malformed("its schema lacks a column"));
        let complete = |Alter(alteration)| match alteration {
            Alteration::AddColumn(_) => field().map(Alteration::AddColumn),
            Alteration::WidenColumn(name, _) => {
                Ok(Alteration::WidenColumn(name, field()?.data_type().clone()))
            }
            other => Ok(other),
        };
        self.options::<Vec<Alter>>("alterations")?.into_iter().map(complete).collect()
    }
}

/// A key that is set in `given` and did not make it into `understood`.
fn ignored<'a>(given: &'a Value, understood: &Value) -> Option<&'a str> {
    let is_set = |value: &Value| match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        _ => true,
    };
    match given {
        Value::Object(members) => {
            members.iter().find_map(|(key, value)| match understood.get(key) {
                Some(known) => ignored(value, known),
                None => is_set(value).then_some(key.as_str()),
            })
        }
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(at, item)| ignored(item, &understood[at]))
        }
        _ => None,
    }
}

#[derive(Serialize, Deserialize)]
struct Info(#[serde(with = "InfoFields")] TableInfo);

#[derive(Serialize, Deserialize)]
struct New(#[serde(with = "NewFields")] NewTable);

#[derive(Serialize, Deserialize)]
struct Config(#[serde(with = "ConfigFields")] CatalogConfig);

#[derive(Serialize, Deserialize)]
struct Alter(#[serde(with = "AlterVariants")] Alteration);

fn no_schema() -> SchemaRef {
    Arc::new(Schema::empty())
}

fn no_type() -> DataType {
    DataType::Null
}

fn no_field() -> Field {
    Field::new("", no_type(), true)
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TableInfo")]
struct InfoFields {
    format: String,
    format_version: Option<String>,
    location: String,
    #[serde(skip, default = "no_schema")]
    schema: SchemaRef,
    #[serde(default)]
    key: Vec<String>,
    #[serde(default)]
    partitioning: Vec<String>,
    #[serde(default)]
    sort_order: Vec<String>,
    #[serde(default)]
    properties: Properties,
    #[serde(default)]
    settings: Vec<Setting>,
    current_snapshot: Option<String>,
    #[serde(default)]
    health: Health,
    #[serde(default)]
    profile: crate::Profile,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "NewTable")]
struct NewFields {
    format: String,
    #[serde(skip, default = "no_schema")]
    schema: SchemaRef,
    key: Vec<String>,
    partitioning: Vec<String>,
    sort_order: Vec<String>,
    properties: Properties,
    dry_run: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CatalogConfig")]
struct ConfigFields {
    name: String,
    formats: Vec<String>,
    kind: String,
    options: Properties,
    table_defaults: Properties,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Alteration", rename_all = "kebab-case")]
enum AlterVariants {
    SetProperty(String, String),
    RemoveProperty(String),
    AddColumn(#[serde(skip, default = "no_field")] Field),
    DropColumn(String),
    RenameColumn(String, String),
    WidenColumn(String, #[serde(skip, default = "no_type")] DataType),
    AllowNulls(String),
    SetPartitioning(Vec<String>),
    SetSortOrder(Vec<String>),
    CreateRef(Ref),
    DropRef(RefKind, String),
    RollBack(String),
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_older_plugin_refuses_only_the_new_options_that_are_set() {
        let read = |action| Message::new().with("action", &action).options::<Action>("action");
        assert!(read(json!({"optimize": {"verify": true, "new": false, "newer": null}})).is_ok());
        for (action, named) in
            [(json!({"optimize": {"new": 0}}), "`new`"), (json!({"x": {}}), "`action`")]
        {
            let error = read(action).unwrap_err();
            assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(named));
        }
    }

    #[test]
    fn an_older_host_skips_a_new_action_and_runs_the_rest() {
        let schedule = json!({"actions": [{"vacuum": {}}, {"optimize": {}}]});
        let schedule = Message::new().with("schedule", &schedule).schedule().unwrap();
        assert_eq!(
            (schedule.actions[0].name(), schedule.skipped[0].action.as_str()),
            ("optimize", "vacuum")
        );
        assert!(Message::new().with("report", &json!({})).report().is_err());
    }

    #[test]
    fn alterations_keep_their_types() {
        let alterations = [
            Alteration::WidenColumn("a".into(), DataType::Int64),
            Alteration::DropColumn("b".into()),
            Alteration::AddColumn(Field::new("c", DataType::Decimal128(9, 2), true)),
        ];
        let message = Message::new().with_alterations(&alterations).unwrap();
        assert_eq!(message.alterations().unwrap(), alterations);
    }

    /// Both sides of a Rust plugin share this code, so nothing else would notice a renamed word.
    #[test]
    fn alterations_are_spelled_as_the_header_says() {
        let of_tables = json!([
            {"set-property": ["k", "v"]}, {"remove-property": "k"}, "add-column",
            {"drop-column": "c"}, {"rename-column": ["c", "d"]}, {"widen-column": ["c"]},
            {"allow-nulls": "c"}, {"set-partitioning": ["c"]}, {"set-sort-order": ["c"]},
            {"create-ref": {"name": "r", "kind": "branch", "max_age_ms": 1}},
            {"drop-ref": ["tag", "r"]}, {"roll-back": "1"},
        ]);
        let name = ["db", "t"];
        let of_catalogs = json!([
            {"create-namespace": [["db"], {"k": "v"}]}, {"alter-namespace": [["db"], {}, ["k"]]},
            {"drop-namespace": ["db"]}, {"rename-table": [name, name]},
            {"register-table": [name, "/f"]}, {"drop-table": name}, {"purge-table": name},
            {"upgrade-table": [name, ["id"]]}, {"undo-upgrade": name},
        ]);
        let message = Message::new().with("tables", &of_tables).with("catalogs", &of_catalogs);
        message.options::<Vec<Alter>>("tables").unwrap();
        message.options::<Vec<crate::CatalogAlteration>>("catalogs").unwrap();
    }

    #[test]
    fn fuzz_replies() {
        let change = json!({"snapshot": "2", "files_added": 10, "bytes_deleted": 10});
        let payload = json!({"version": 1, "body": [1]});
        let task = json!({"plan": "p", "id": 0, "summary": {"data_bytes": 10}, "payload": payload});
        let action = json!({"expire-snapshots": {"older_than": {"ago": {"secs": 10, "nanos": 0}}}});
        let skipped = json!({"action": "a", "reason": "b"});
        let replies = [
            json!({"report": {"outcome": "partial", "commits": 10, "rows_read": 10, "notes": [""]}}),
            json!({"schedule": {"actions": [action, {"vacuum": []}], "skipped": [skipped]}}),
            json!({"commit": {"committed": change}}),
            json!({"table": {"format": "f", "location": "/t", "health": {"score": 10}}}),
            json!({"plan": {"version": 1, "id": "p", "table": "t", "action": action,
                "allow_partial_commit": false, "task_retries": 0, "tasks": [task]}}),
        ];
        amoro_fuzz::fuzz(&replies.map(|reply| reply.to_string()), |json| {
            let reply = Message::parse(json)?.with_schema(&Schema::empty())?;
            let count = |commit| Report::default().record_commit(commit, Default::default());
            (reply.report().map(|report| drop(report.into_result())))
                .or(reply.schedule().map(drop))
                .or(reply.get("commit").map(count))
                .or(reply.info().map(drop))
                .or(reply.options::<crate::Plan>("plan").map(drop))
        });
    }

    #[test]
    fn a_reply_nested_without_end_is_refused() {
        let json = format!(r#"{{"schedule": {}{}}}"#, "[".repeat(1 << 20), "]".repeat(1 << 20));
        let error = amoro_fuzz::refusal(json.as_bytes(), |json| Message::parse(json)?.schedule());
        assert!(error.to_string().contains("recursion limit"), "{error}");
    }
}
