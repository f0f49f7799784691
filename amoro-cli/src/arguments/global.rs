use std::path::PathBuf;

use amoro::units::parse_size;
use clap::Args;

use super::key_value;

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Global {
    /// The file that names catalogs [default: ./amoro.toml, if it exists]
    #[arg(long, global = true, value_name = "FILE", env = "AMORO_CONFIG")]
    pub config: Option<PathBuf>,
    /// Load the formats of a shared library, which runs with all of your rights
    #[arg(long, global = true, value_name = "FILE")]
    pub plugin: Vec<PathBuf>,
    /// Override a table property for this run only
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = key_value)]
    pub set: Vec<(String, String)>,
    /// Open a copied or moved table, and work only on the files where it is now
    #[arg(long, global = true)]
    pub relocate: bool,
    /// Vouch that no other engine is writing, where no lock can be shared with one
    #[arg(long, global = true)]
    pub writers_stopped: bool,
    /// Read, write and compact on this branch
    #[arg(long, global = true, value_name = "NAME")]
    pub branch: Option<String>,
    /// Threads for CPU work [default: all cores]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<usize>,
    /// The memory budget, such as 512MiB [default: 256MiB a thread, at least 1GiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    pub memory: Option<u64>,
    /// Where work that outgrows the budget goes [default: the temporary folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub spill_dir: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Log each step to standard error
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

impl Global {
    /// The table and the options that another command needs to see it as this one does.
    pub fn repeat(&self, table: &str) -> String {
        let config =
            self.config.iter().flat_map(|path| ["--config".into(), path.display().to_string()]);
        let plugins =
            self.plugin.iter().flat_map(|path| ["--plugin".into(), path.display().to_string()]);
        let settings =
            self.set.iter().flat_map(|(key, value)| ["--set".into(), format!("{key}={value}")]);
        let words = [table.to_owned()]
            .into_iter()
            .chain(self.relocate.then(|| "--relocate".into()))
            .chain(self.writers_stopped.then(|| "--writers-stopped".into()))
            .chain(self.branch.iter().flat_map(|name| ["--branch".into(), name.clone()]))
            .chain(config)
            .chain(plugins)
            .chain(settings);
        words.map(|word| shell_quoted(&word)).collect::<Vec<_>>().join(" ")
    }
}

pub fn shell_quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "-_./:=@+,".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
