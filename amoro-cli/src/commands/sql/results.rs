//! Runs statements and prints their rows as they come.

use amoro::arrow_schema::Schema;
use amoro::{Error, Result, Rows};
use amoro_api::internal::json_rows;
use amoro_sql::Session;
use futures::TryStreamExt;

use crate::commands::scan::as_text;
use crate::show::{Printer, columns, error_json, note, number, print, printable};

/// Columns are aligned within this many rows, so that no result is held in memory.
const ROWS_ALIGNED: usize = 10_000;

pub struct Results<'a> {
    printer: &'a Printer,
    /// Of one statement, for people.
    most_rows: Option<usize>,
    has_printed: bool,
}

impl<'a> Results<'a> {
    pub fn new(printer: &'a Printer, most_rows: Option<usize>) -> Self {
        Self { printer, most_rows, has_printed: false }
    }

    /// Stops at the first failure, and returns whether there was none. As JSON, the rows of all
    /// statements are one list.
    pub async fn of_script(mut self, session: &mut Session, statements: &[String]) -> Result<bool> {
        for (index, statement) in statements.iter().enumerate() {
            if let Err(mut error) = self.of_statement(session, statement).await {
                if statements.len() > 1 {
                    error =
                        error.context(format!("statement {} of {}", index + 1, statements.len()));
                }
                return self.fail(&error).map(|()| false);
            }
        }
        if self.printer.json {
            print(if self.has_printed { b"\n]\n" } else { b"[]\n" })?;
        }
        Ok(true)
    }

    async fn of_statement(&mut self, session: &mut Session, statement: &str) -> Result<()> {
        let mut rows = session.execute(statement).await?.rows;
        if !self.printer.json {
            return self.for_people(rows).await;
        }
        while let Some(batch) = rows.try_next().await? {
            let lines = json_rows::lines(&batch)?;
            self.add_to_list(lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()))?;
        }
        Ok(())
    }

    fn add_to_list<'b>(&mut self, objects: impl IntoIterator<Item = &'b [u8]>) -> Result<()> {
        let mut text = Vec::new();
        for object in objects {
            text.extend(if self.has_printed { b",\n" } else { b"[\n" });
            text.extend(object);
            self.has_printed = true;
        }
        print(&text)
    }

    fn fail(&mut self, error: &Error) -> Result<()> {
        if !(self.printer.json && self.has_printed) {
            self.printer.error(error);
            return Ok(());
        }
        note(&format!("error: {}", printable(&error.to_string())));
        self.add_to_list([error_json(error).to_string().as_bytes()])?;
        print(b"\n]\n")
    }

    async fn for_people(&mut self, mut rows: Rows) -> Result<()> {
        let (schema, most) = (rows.schema().clone(), self.most_rows.unwrap_or(usize::MAX));
        let (mut waiting, mut count) = (Vec::new(), 0);
        while count <= most
            && let Some(batch) = rows.try_next().await?
        {
            if waiting.len() >= ROWS_ALIGNED {
                self.table(&schema, std::mem::take(&mut waiting))?;
            }
            waiting.extend(as_text(&batch.slice(0, batch.num_rows().min(most - count)))?);
            count += batch.num_rows();
        }
        self.table(&schema, waiting)?;
        if count > most {
            let most = number(most as u64);
            note(&format!(
                "These are the first {most} rows. For all, give the statement to `amoro sql`."
            ));
        }
        Ok(())
    }

    fn table(&mut self, schema: &Schema, rows: Vec<Vec<String>>) -> Result<()> {
        if schema.fields().is_empty() {
            return Ok(());
        }
        let headings = schema.fields().iter().map(|field| {
            format!("{}{}", if field.data_type().is_numeric() { ">" } else { "" }, field.name())
        });
        let headings: Vec<_> = headings.collect();
        let headings: Vec<_> = headings.iter().map(String::as_str).collect();
        let gap = if std::mem::replace(&mut self.has_printed, true) { "\n" } else { "" };
        print(
            format!("{gap}{}", columns(&headings, rows.iter().flat_map(|row| lines_of(row))))
                .as_bytes(),
        )
    }
}

/// A plan or a definition has several lines, each of which gets a row.
fn lines_of(row: &[String]) -> Vec<Vec<&str>> {
    let mut cells: Vec<_> = row.iter().map(|cell| cell.lines()).collect();
    let height = row.iter().map(|cell| cell.lines().count()).max().unwrap_or(0).max(1);
    (0..height).map(|_| cells.iter_mut().map(|cell| cell.next().unwrap_or("")).collect()).collect()
}
