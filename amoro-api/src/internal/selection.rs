use glob::Pattern;

use crate::{Error, Result};

/// Chooses tables by globs such as `sales.*`. The default takes all.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
}

impl Selection {
    /// A table must match one of `include`, if there are any, and none of `exclude`.
    pub fn new(include: &[String], exclude: &[String]) -> Result<Self> {
        Ok(Self { include: patterns(include)?, exclude: patterns(exclude)? })
    }

    /// A table is matched by its whole name, by that without its catalog, and by its last part.
    pub fn takes(&self, table: &str) -> bool {
        let last = table.trim_end_matches('/').rsplit(['/', '.']).next().unwrap_or_default();
        let names = [table, table.split_once('.').unwrap_or_default().1, last];
        let any = |patterns: &[Pattern]| {
            patterns.iter().any(|pattern| names.iter().any(|name| pattern.matches(name)))
        };
        (self.include.is_empty() || any(&self.include)) && !any(&self.exclude)
    }
}

fn patterns(globs: &[String]) -> Result<Vec<Pattern>> {
    let parse = |glob: &String| {
        Pattern::new(glob.trim()).map_err(|e| {
            Error::invalid(format!("`{glob}` is not a glob such as sales.*: {}", e.msg))
        })
    };
    globs.iter().map(parse).collect()
}
