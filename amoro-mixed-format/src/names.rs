//! The names of files, which alone say their node, their type and their transaction.

use crate::node::Node;

pub(crate) const BASE: &str = "B";
pub(crate) const POSITION_DELETES: &str = "PD";
pub(crate) const INSERTS: &str = "I";
pub(crate) const DELETES: &str = "ED";
const TYPES: [&str; 6] = [BASE, POSITION_DELETES, INSERTS, DELETES, "IED", "L"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Name {
    pub node: Node,
    pub kind: &'static str,
    pub transaction: i64,
}

impl Name {
    /// `None` for a file that no writer of this format named.
    pub fn parse(path: &str) -> Option<Self> {
        let name = path.rsplit('/').next()?;
        let parts = Vec::from_iter(name.strip_prefix('.').unwrap_or(name).splitn(6, '-'));
        let [node, kind, transaction, writer, task, _] = parts[..] else { return None };
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_digit());
        [node, transaction, writer, task].into_iter().all(is_number).then_some(Self {
            node: Node(node.parse().ok()?),
            kind: TYPES.into_iter().find(|known| *known == kind)?,
            transaction: transaction.parse().ok()?,
        })
    }

    /// For the `count`th file of an operation, with no extension.
    pub fn spell(self, operation: u64, count: u32) -> String {
        let Self { node, kind, transaction } = self;
        format!("{}-{kind}-{transaction}-00000-0-{operation}-{count:05}", node.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_names() {
        let samples = ["s3://lake/t/5-ED-12-00000-3-88172-00001.parquet", ".4294967295-B-0-1-1-é"];
        amoro_fuzz::fuzz_text(&samples, |path| {
            let name = Name::parse(path).ok_or(())?;
            assert_eq!(Name::parse(&name.spell(1, 1)), Some(name));
            assert!(name.node.within(4).overlaps(name.node));
            Ok::<_, ()>(())
        });
    }

    #[test]
    fn names_are_read_as_amoro_writes_them() {
        let name = Name { node: Node::of(1, 4), kind: DELETES, transaction: 12 };
        let example = "5-ED-12-00000-3-8817263540192837465-00001.parquet";
        assert_eq!(Name::parse(&format!("s3://lake/t-1/data/{example}")), Some(name));
        assert_eq!(Name::parse(&format!(".{example}")), Some(name));
        assert_eq!(name.spell(77, 1), "5-ED-12-00000-0-77-00001");
        for other in ["000000_0", "0-B-1-1-1-x", "4-X-1-1-1-x", "4-B-1-1-1", "4-B-+1-1-1-x"] {
            assert_eq!(Name::parse(other), None, "{other}");
        }
    }
}
