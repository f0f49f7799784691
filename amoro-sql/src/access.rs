use amoro_api::internal::refuse_locations;
use amoro_api::{Error, ErrorKind, Properties, Result};

/// What a session's statements may reach. A refusal has the kind [`ErrorKind::Denied`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// The catalogs, and any table by a quoted path or URL.
    #[default]
    Local,
    /// Only the session's catalogs. It is for statements that come over a network.
    Catalogs,
    /// As [`Catalogs`](Self::Catalogs), and nothing is changed.
    ReadOnly,
}

impl Access {
    /// For `what` names a file or a server.
    pub(crate) fn check_outside(self, what: &str) -> Result<()> {
        match self {
            Self::Local => Ok(()),
            _ => Err(Error::new(
                ErrorKind::Denied,
                format!("{what} is not allowed: this session reaches only its catalogs' tables"),
            )),
        }
    }

    pub(crate) fn check_change(self, what: &str) -> Result<()> {
        match self {
            Self::ReadOnly => Err(Error::new(
                ErrorKind::Denied,
                format!("{what} is not allowed: this session only reads"),
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn check_properties(self, properties: &Properties) -> Result<()> {
        if self == Self::Local { Ok(()) } else { refuse_locations(properties) }
    }

    /// The error for a change that nobody can make in SQL.
    pub(crate) fn no_such_change(self, what: &str, way_out: &str) -> Error {
        self.check_change(what).err().unwrap_or_else(|| unsupported(what, way_out))
    }

    /// The error for a way to reach files, servers or the engine that nobody has in SQL.
    pub(crate) fn no_such_reach(self, what: &str, way_out: &str) -> Error {
        self.check_outside(what).err().unwrap_or_else(|| unsupported(what, way_out))
    }
}

fn unsupported(what: &str, way_out: &str) -> Error {
    Error::unsupported(format!("{what} is not supported; {way_out}"))
}
