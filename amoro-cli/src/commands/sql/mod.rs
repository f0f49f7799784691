//! `amoro sql`: a statement, a script or a shell.

mod results;
mod shell;

use std::io::{self, IsTerminal};

use amoro::{Amoro, Error, OpenOptions, Result};
use amoro_sql::{Session, split_script};

use crate::arguments::Sql;
use crate::show::Printer;
use results::Results;

impl Sql {
    pub fn is_shell(&self) -> bool {
        self.statement.is_none() && self.file.is_none() && io::stdin().is_terminal()
    }

    fn script(self) -> Result<String> {
        let (name, read) = match (self.statement, self.file) {
            (Some(statement), _) => return Ok(statement),
            (_, Some(path)) if path.as_os_str() != "-" => {
                (path.display().to_string(), std::fs::read_to_string(path))
            }
            _ => ("standard input".into(), io::read_to_string(io::stdin())),
        };
        match read {
            // A comment ends only at a line feed, and would take the rest of the script with it.
            Ok(text) if !text.contains('\0') => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
            Err(error) if error.kind() != io::ErrorKind::InvalidData => {
                Err(Error::invalid(format!("cannot read {name}")).with_source(error))
            }
            _ => Err(Error::invalid(format!("{name} is not UTF-8 text; save it as UTF-8"))),
        }
    }
}

/// Returns whether every statement succeeded.
pub async fn sql(
    amoro: &Amoro,
    arguments: Sql,
    options: OpenOptions,
    printer: &Printer,
) -> Result<bool> {
    let session = Session::new(amoro.registry().clone(), amoro.context().clone())
        .with_open_options(options)
        .with_dry_run(arguments.dry_run);
    let mut session = amoro.catalogs().cloned().fold(session, Session::with_catalog);
    if arguments.is_shell() {
        return shell::run(session, amoro.context(), printer).await.map(|()| true);
    }
    Results::new(printer, None).of_script(&mut session, &split_script(&arguments.script()?)?).await
}
