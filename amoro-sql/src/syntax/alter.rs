use amoro_api::{Alteration, Error, Properties, Ref, RefKind, Result};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::statement::DATABASE;
use super::{Change, Edit, Version};

impl Cursor {
    pub fn alter(&mut self) -> Result<Change> {
        if self.eat("TABLE") {
            let name = self.name()?;
            if self.eat("RENAME TO") {
                return Ok(Change::RenameTable(name, self.name()?));
            }
            let edits = self.separated(Self::edits)?.into_iter().flatten();
            return Ok(Change::AlterTable(name, edits.collect()));
        }
        if !self.eat_any(DATABASE) {
            return Err(self.other_object("ALTER"));
        }
        let name = self.name()?;
        let (set, unset) = if self.eat_any(&["SET DBPROPERTIES", "SET PROPERTIES"]) {
            (self.properties()?, Vec::new())
        } else if self.eat_any(&["UNSET DBPROPERTIES", "UNSET PROPERTIES"]) {
            (Properties::new(), self.list(Self::dotted)?)
        } else if self.eat("SET LOCATION") {
            self.access.check_outside("LOCATION")?;
            ([("location".into(), self.value()?)].into(), Vec::new())
        } else {
            return Err(self.unexpected());
        };
        Ok(Change::AlterDatabase { name, set, unset })
    }

    fn edits(&mut self) -> Result<Vec<Edit>> {
        let edit = if self.eat_any(&["SET PARTITIONED BY", "SET PARTITION BY"]) {
            Edit::Partitioning(self.list(Self::partition_term)?)
        } else if self.eat("SET SORTED BY") {
            Edit::SortOrder(self.list(Self::sort_term)?)
        } else if self.eat("CREATE BRANCH") {
            self.new_ref(RefKind::Branch)?
        } else if self.eat("CREATE TAG") {
            self.new_ref(RefKind::Tag)?
        } else if self.eat("DROP BRANCH") {
            self.dropped_ref(RefKind::Branch)?
        } else if self.eat("DROP TAG") {
            self.dropped_ref(RefKind::Tag)?
        } else {
            return Ok(self.alterations()?.into_iter().map(Edit::Plain).collect());
        };
        Ok(vec![edit])
    }

    fn alterations(&mut self) -> Result<Vec<Alteration>> {
        use Alteration::*;
        if self.meets("SET LOCATION") {
            Err(self.access.no_such_reach("LOCATION", "a table's files stay where they are"))
        } else if self.meets("ADD PARTITION") || self.meets("DROP PARTITION") {
            let way_out = "give the whole partitioning with SET PARTITIONED BY (…)";
            Err(self.access.no_such_change("adding or dropping a PARTITION", way_out))
        } else if self.eat_any(&["SET TBLPROPERTIES", "SET PROPERTIES"]) {
            Ok(self.properties()?.into_iter().map(|(key, value)| SetProperty(key, value)).collect())
        } else if self.eat_any(&["UNSET TBLPROPERTIES", "UNSET PROPERTIES"]) {
            self.meets("IF EXISTS");
            self.list(|cursor| cursor.dotted().map(RemoveProperty))
        } else if self.eat_any(&["ADD COLUMN", "ADD COLUMNS", "ADD"]) {
            self.one_or_list(|cursor| {
                let name = cursor.dotted()?;
                cursor.column(&name).map(AddColumn)
            })
        } else if self.eat_any(&["DROP COLUMN", "DROP COLUMNS"]) {
            self.one_or_list(|cursor| cursor.dotted().map(DropColumn))
        } else if self.eat("RENAME COLUMN") {
            let from = self.dotted()?;
            self.expect("TO")?;
            Ok(vec![RenameColumn(from, self.identifier()?)])
        } else if self.eat_any(&["ALTER COLUMN", "ALTER"]) {
            self.column_change().map(|change| vec![change])
        } else {
            Err(self.unexpected())
        }
    }

    fn one_or_list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if *self.peek(0) == Token::LParen { self.list(item) } else { Ok(vec![item(self)?]) }
    }

    fn column_change(&mut self) -> Result<Alteration> {
        let name = self.dotted()?;
        if self.eat("DROP NOT NULL") {
            return Ok(Alteration::AllowNulls(name));
        }
        let wider = match self.eat_any(&["TYPE", "SET DATA TYPE"]) {
            true => Some(self.typed(&name)?).filter(|wider| wider.is_nullable()),
            false if self.meets("SET NOT NULL") => None,
            false => return Err(self.unexpected()),
        };
        let refusal = || self.access.no_such_change("adding NOT NULL", "older rows may hold nulls");
        Ok(Alteration::WidenColumn(name, wider.ok_or_else(refusal)?.data_type().clone()))
    }

    fn new_ref(&mut self, kind: RefKind) -> Result<Edit> {
        let if_not_exists = self.eat("IF NOT EXISTS");
        let mut new = Ref::new(kind, self.identifier()?);
        let at = if self.eat_any(&["AS OF VERSION", "FOR VERSION AS OF"]) {
            Some(Version::Named(self.value()?))
        } else if self.eat_any(&["AS OF TIMESTAMP", "FOR TIMESTAMP AS OF"]) {
            Some(Version::At(self.value()?.parse()?))
        } else {
            None
        };
        new.max_age_ms = self.eat("RETAIN").then(|| self.millis()).transpose()?;
        if self.eat("WITH SNAPSHOT RETENTION") {
            if self.word(1).as_deref() == Some("SNAPSHOTS") {
                new.min_snapshots = Some(self.number()?);
                self.skip(1);
            }
            if new.min_snapshots.is_none() || matches!(self.peek(0), Token::Number(..)) {
                new.max_snapshot_age_ms = Some(self.millis()?);
            }
        }
        Ok(Edit::CreateRef { new, at, if_not_exists })
    }

    fn dropped_ref(&mut self, kind: RefKind) -> Result<Edit> {
        let if_exists = self.eat("IF EXISTS");
        let name = self.identifier()?;
        Ok(Edit::DropRef { kind, name, if_exists })
    }

    /// Such as `7 DAYS`.
    fn millis(&mut self) -> Result<i64> {
        let count: i64 = self.number()?;
        let units = [
            (["DAYS", "DAY"], 86_400_000),
            (["HOURS", "HOUR"], 3_600_000),
            (["MINUTES", "MINUTE"], 60_000),
        ];
        let unit = units.into_iter().find(|(words, _)| self.eat_any(words));
        let (_, millis) = unit.ok_or_else(|| self.unexpected())?;
        count.checked_mul(millis).ok_or_else(|| Error::invalid("the retention is too long"))
    }
}
