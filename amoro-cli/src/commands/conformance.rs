use amoro::{Amoro, Error, Result};
use amoro_conformance::{CHECKS, Check, Suite, Verdict};
use serde::Serialize;

use crate::arguments::{Conformance, shell_quoted};
use crate::show::{Printer, columns, note, printable};

#[derive(Serialize)]
struct Tried<'a> {
    format: &'a str,
    check: &'a str,
    rule: &'a str,
    #[serde(flatten)]
    verdict: Verdict,
    repeat: String,
}

pub async fn run(amoro: &Amoro, arguments: Conformance, printer: &Printer) -> Result<bool> {
    let (registry, mut tried) = (amoro.registry(), Vec::new());
    let mut checks =
        arguments.check.iter().map(|name| Check::find(name)).collect::<Result<Vec<_>>>()?;
    if checks.is_empty() {
        checks.extend(CHECKS);
    }
    if let Some(sample) = arguments.sample.as_ref().filter(|sample| !sample.exists()) {
        return Err(Error::invalid(format!("there is no sample table at {}", sample.display())));
    }
    for format in registry.formats() {
        let Some(plugin) = registry.plugin_path(format.name()) else { continue };
        let suite = Suite::from(format.clone()).with_seed(arguments.seed);
        let suite = arguments.sample.iter().fold(suite, Suite::with_sample);
        let files = [("plugin", Some(plugin)), ("sample", arguments.sample.as_deref())].into_iter();
        let flag = |(name, file): (_, Option<&std::path::Path>)| {
            Some(format!(" --{name} {}", shell_quoted(&file?.to_string_lossy())))
        };
        let flags: String = files.filter_map(flag).collect();
        for check in &checks {
            amoro.context().check_cancelled()?;
            let repeat = format!(
                "amoro conformance{flags} --check {} --seed {}",
                check.name(),
                arguments.seed
            );
            let verdict = suite.run(check).await;
            if let Verdict::Failed(what) = &verdict {
                note(&format!(
                    "error: {}: {}\n  It broke: {}\n  Repeat it: {repeat}",
                    format.name(),
                    check.rule(),
                    printable(what)
                ));
            }
            tried.push(Tried {
                format: format.name(),
                check: check.name(),
                rule: check.rule(),
                verdict,
                repeat,
            });
        }
    }
    if tried.is_empty() {
        return Err(Error::invalid("give the plugin to test, as --plugin FILE"));
    }
    let row = |tried: &Tried| {
        let verdict = match &tried.verdict {
            Verdict::Passed => "passed".into(),
            Verdict::Skipped(why) => format!("skipped: {why}"),
            _ => "FAILED".into(),
        };
        vec![tried.format.to_owned(), tried.check.to_owned(), verdict]
    };
    printer.result(&tried, || columns(&["Format", "Check", "Verdict"], tried.iter().map(row)))?;
    if tried.iter().all(|tried| matches!(tried.verdict, Verdict::Skipped(_))) {
        note("error: every check was skipped, so nothing is proven");
        return Ok(false);
    }
    Ok(!tried.iter().any(|tried| matches!(tried.verdict, Verdict::Failed(_))))
}
