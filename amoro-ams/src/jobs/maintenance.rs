//! A job that runs one action on one table.

use std::sync::Arc;

use amoro_api::internal::{did_you_mean, refuse_locations};
use amoro_api::{
    Action, Context, CreateTags, CustomAction, Error, ErrorKind, ExpireData, ExpireSnapshots,
    Moment, Optimize, OptimizeMode, Order, Progress, Properties, RemoveDanglingDeletes,
    RemoveOrphans, Report, Result, RewriteManifests, RunOptions, Table, without_secrets,
};
use futures::FutureExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::metered::Metered;
use super::{Running, SparkOptions, spark};
use crate::groups::GroupKind;
use crate::lake::{Activity, Scheduling};
use crate::leader::Leader;

/// An option that is not set comes from the table's properties.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MaintenanceSpec {
    /// As `catalog.namespace.table`.
    pub table: String,
    /// One of the actions of the table's format, such as `optimize` or `expire-snapshots`.
    pub action: String,
    /// Runs it only as the table's own properties and triggers call for. It then takes no options.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub when_due: bool,
    /// For `optimize`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<OptimizeMode>,
    /// For `optimize`: only files that may hold rows meeting this SQL condition.
    #[serde(default, alias = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// For `optimize`: terms such as `ts DESC`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sort: Vec<String>,
    /// For `optimize`: columns to cluster by.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zorder: Vec<String>,
    /// For `optimize`: reads the output back before the commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verify: bool,
    /// For `expire-snapshots`, `remove-orphans` and `expire-data`: an age such as `3d`, or a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub older_than: Option<String>,
    /// For `expire-snapshots`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retain_last: Option<u64>,
    /// For `expire-data`: the column that tells a row's age.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// For an action that only the table's format knows.
    #[serde(default, skip_serializing_if = "Properties::is_empty")]
    #[schema(value_type = BTreeMap<String, String>)]
    pub options: Properties,
    /// For a table in a Spark group: what wins over the group's options.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spark: Option<SparkOptions>,
}

impl MaintenanceSpec {
    pub fn when_due(table: &str, action: &str) -> Self {
        Self { table: table.into(), action: action.into(), when_due: true, ..Self::default() }
    }

    /// Fails on an option that the action would ignore.
    pub fn to_action(&self) -> Result<Action> {
        use std::mem::take;
        let mut rest = self.clone();
        let parse = if self.action == "expire-data" { Moment::parse_for_rows } else { str::parse };
        let mut older_than = || rest.older_than.take().map(|age| parse(&age)).transpose();
        let action = match self.action.as_str() {
            "optimize" => {
                let mut optimize = Optimize::new().with_verify(take(&mut rest.verify));
                (optimize.mode, optimize.filter) = (rest.mode.take(), rest.filter.take());
                optimize.order = match (take(&mut rest.sort), take(&mut rest.zorder)) {
                    (terms, columns) if terms.is_empty() && columns.is_empty() => None,
                    (terms, columns) if columns.is_empty() => Some(Order::Sort(terms)),
                    (terms, columns) if terms.is_empty() => Some(Order::ZOrder(columns)),
                    _ => return Err(Error::invalid("give `sort` or `zorder`, not both")),
                };
                optimize.into()
            }
            "expire-snapshots" => {
                let mut expire = ExpireSnapshots::new();
                (expire.older_than, expire.retain_last) = (older_than()?, rest.retain_last.take());
                expire.into()
            }
            "remove-orphans" => {
                let mut remove = RemoveOrphans::new();
                remove.older_than = older_than()?;
                remove.into()
            }
            "expire-data" => {
                let mut expire = ExpireData::new();
                (expire.older_than, expire.column) = (older_than()?, rest.column.take());
                expire.into()
            }
            "remove-dangling-deletes" => RemoveDanglingDeletes::new().into(),
            "rewrite-manifests" => RewriteManifests::new().into(),
            "create-tags" => CreateTags::new().into(),
            other => {
                let mut custom = CustomAction::new(other);
                custom.options = take(&mut rest.options);
                check_shareable(&custom.options)?;
                custom.into()
            }
        };
        let unused = serde_json::json!(if self.when_due { self } else { &rest });
        let mut keys = unused.as_object().into_iter().flat_map(|fields| fields.keys());
        match keys.find(|key| !["table", "action", "when_due", "spark"].contains(&key.as_str())) {
            Some(key) if self.when_due => {
                Err(Error::invalid(format!("`when_due` takes no `{key}`")))
            }
            Some(key) => Err(Error::invalid(format!("{} takes no `{key}`", self.action))),
            None => Ok(action),
        }
    }

    /// The action, or else the report that says why there is none. The table is asked only now, so
    /// a retention that was lifted while the job waited counts.
    pub async fn resolve(
        &self,
        table: &dyn Table,
        context: &Context,
    ) -> Result<Result<Action, Report>> {
        if !self.when_due {
            return self.to_action().map(Ok);
        }
        let schedule = table.schedule(context).await?;
        let skipped = schedule.skipped.into_iter().find(|one| one.action == self.action);
        let mut report = Report::default();
        report
            .notes
            .push(skipped.map_or("the table does not call for it".into(), |one| one.reason));
        Ok(schedule.actions.into_iter().find(|action| action.name() == self.action).ok_or(report))
    }
}

/// A job's properties come over HTTP, and go back out with the job.
pub(crate) fn check_shareable(properties: &Properties) -> Result<()> {
    refuse_locations(properties)?;
    let is_secret = |(key, shown): &(String, String)| properties.get(key) != Some(shown);
    match without_secrets(properties).into_iter().find(is_secret) {
        Some((key, _)) => Err(Error::invalid(format!(
            "`{key}` looks like a secret, and whoever sees a job sees its properties; put it in the catalog's entry"
        ))),
        None => Ok(()),
    }
}

pub(super) async fn check(leader: &Leader, spec: &MaintenanceSpec) -> Result<Scheduling> {
    let (catalog, _) = leader.lake.split(&spec.table)?;
    if !leader.config.selection.takes(&spec.table) {
        let message = format!("the service's `include` and `exclude` leave {} out", spec.table);
        return Err(Error::new(ErrorKind::Denied, message));
    }
    let info = leader.lake.open(&spec.table).await?.describe(&leader.context).await?;
    let actions = leader.lake.registry.get(&info.format)?.capabilities().actions;
    if !actions.contains(&spec.action) {
        return Err(Error::invalid(format!(
            "{} tables have no action `{}` (they have {}){}",
            info.format,
            spec.action,
            actions.join(", "),
            did_you_mean(&spec.action, &actions)
        )));
    }
    spec.to_action()?;
    let scheduling = Scheduling::of(leader, catalog, &info)?;
    if let Some(options) = &spec.spark {
        if leader.groups.get(&scheduling.group)?.0.kind != GroupKind::Spark
            || spec.action != "optimize"
        {
            return Err(Error::invalid(
                "`spark` is for compacting a table whose group is of that kind",
            ));
        }
        options.to_flags(&leader.config.spark.masters)?;
    }
    Ok(scheduling)
}

pub(super) async fn run(job: &Arc<Running>, spec: &MaintenanceSpec) -> Result<Report> {
    let table = job.context.unless_cancelled(job.leader.lake.open(&spec.table)).await?;
    let (group, threads) =
        job.leader.groups.get(job.start.job.group.as_deref().unwrap_or_default())?;
    let action = match spec.resolve(table.as_ref(), &job.context).await? {
        Ok(action) => action,
        Err(nothing_to_do) => return Ok(nothing_to_do),
    };
    if let (GroupKind::Spark, Action::Optimize(_)) = (group.kind, &action) {
        let _turn = job
            .context
            .unless_cancelled(threads.take(&spec.table, job.start.quota).map(Ok))
            .await?;
        job.leader.index.set_activity(&spec.table, Activity::Executing);
        let options = spec.spark.clone().unwrap_or_default().or(&group.spark.unwrap_or_default());
        return spark::run(job, &action, &options).await;
    }
    let metered = Metered { job: job.clone(), threads, at_once: group.threads };
    amoro_api::run(&table, &action, &RunOptions::new().with_executor(metered), &watched(job)).await
}

/// The job's context, which shows each step as the table's activity.
fn watched(job: &Arc<Running>) -> Context {
    let (leader, table) = (job.leader.clone(), job.start.job.spec.table().to_owned());
    job.context.clone().with_progress(move |step| {
        let activity = match step {
            Progress::Planning => Activity::Planning,
            Progress::Planned(_) => Activity::Executing,
            Progress::Committing => Activity::Committing,
            _ => return,
        };
        leader.index.set_activity(&table, activity);
    })
}
