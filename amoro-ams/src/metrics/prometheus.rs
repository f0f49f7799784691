//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::Metric;

pub(crate) fn exposition(metrics: &[Metric]) -> String {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for metric in metrics {
        families.entry((metric.name(), metric.help())).or_default().push(metric);
    }
    let mut text = String::new();
    for ((name, help), family) in families {
        // A counter's name would have to end in `_total`, and dashboards expect Amoro's names.
        let kind = if name.ends_with("_count") { "untyped" } else { "gauge" };
        let _infallible = write!(text, "# HELP amoro_{name} {help}\n# TYPE amoro_{name} {kind}\n");
        for metric in family {
            let _infallible = writeln!(text, "amoro_{name}{} {}", labels(metric), metric.value());
        }
    }
    text
}

fn labels(metric: &Metric) -> String {
    let escaped =
        |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let all = metric.labels().map(|(name, value)| format!("{name}=\"{}\"", escaped(value)));
    let all = Vec::from_iter(all).join(",");
    if all.is_empty() { all } else { format!("{{{all}}}") }
}
