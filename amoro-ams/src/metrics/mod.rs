//! Figures for Prometheus and other reporters.

mod figures;
mod prometheus;

use std::sync::Arc;
use std::time::Duration;

use amoro_api::{Result, async_trait};

use crate::leader::Leader;
pub(crate) use figures::collect;
pub(crate) use prometheus::exposition;

type Labels = Arc<[(&'static str, String)]>;

/// One figure.
#[derive(Debug, Clone, PartialEq)]
pub struct Metric {
    name: String,
    help: &'static str,
    labels: Labels,
    value: f64,
}

impl Metric {
    /// Such as `table_summary_data_files`. One that ends in `_count` only rises.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it measures, for people.
    pub fn help(&self) -> &str {
        self.help
    }

    /// What it is about, as names such as `catalog` and `table` with their values.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().map(|(name, value)| (*name, value.as_str()))
    }

    /// Times are in milliseconds and sizes in bytes.
    pub fn value(&self) -> f64 {
        self.value
    }
}

/// Sends metrics somewhere.
#[async_trait]
pub trait Reporter: Send + Sync {
    /// The time between two reports.
    fn interval(&self) -> Duration {
        Duration::from_secs(60)
    }

    /// An error is logged, and the next report comes as usual.
    async fn report(&self, metrics: &[Metric]) -> Result<()>;
}

pub(crate) async fn report(leader: &Leader, reporter: &dyn Reporter) -> Result<()> {
    loop {
        tokio::time::sleep(reporter.interval()).await;
        if let Err(error) = reporter.report(&collect(Some(leader)).await).await {
            tracing::warn!("a reporter of metrics failed: {error}");
        }
    }
}
