use clap::Args;

#[derive(Args)]
#[command(after_help = "All else is set under [service] in amoro.toml. AMORO_ADMIN_TOKEN, \
    AMORO_READ_TOKEN and AMORO_DATABASE win over the file's admin-token, read-token and database.")]
pub struct Serve {
    /// Any address but loopback needs tokens [default: 127.0.0.1:1630]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// The folder of its SQLite database [default: ./amoro-state]
    #[arg(long, value_name = "DIR")]
    pub state: Option<String>,
    /// Only tables that match, such as "sales.*"
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub include: Vec<String>,
    /// No tables that match, beside those that the file leaves out
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub exclude: Vec<String>,
    /// Show what it would do now, change nothing, and end
    #[arg(long)]
    pub dry_run: bool,
}
