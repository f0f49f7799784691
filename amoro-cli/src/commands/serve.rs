use amoro::{Amoro, OpenOptions, Properties, Result};
use amoro_ams::Service;

use crate::arguments::Serve;
use crate::show::{Printer, note};

/// Secrets have no flag, since every user of a machine can read a command line.
const VARIABLES: [(&str, &str); 3] = [
    ("admin-token", "AMORO_ADMIN_TOKEN"),
    ("read-token", "AMORO_READ_TOKEN"),
    ("database", "AMORO_DATABASE"),
];

pub async fn serve(
    amoro: &Amoro,
    arguments: Serve,
    mut settings: Properties,
    options: OpenOptions,
    printer: &Printer,
) -> Result<bool> {
    let exclude = [arguments.exclude, Vec::from_iter(settings.remove("exclude"))].concat();
    let flags = [
        ("listen", arguments.listen),
        ("state", arguments.state),
        ("include", Some(arguments.include.join(","))),
        ("exclude", Some(exclude.join(","))),
    ];
    for (key, value) in
        flags.into_iter().chain(VARIABLES.map(|(key, name)| (key, std::env::var(name).ok())))
    {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            settings.remove(&key.replace('-', "_"));
            settings.insert(key.into(), value);
        }
    }
    let service = Service::new(amoro.registry().clone(), amoro.context().clone(), &settings)?;
    let service =
        amoro.catalogs().cloned().fold(service.with_open_options(options), Service::with_catalog);
    if amoro.catalogs().next().is_none() {
        note("note: there are no catalogs to watch; add one to amoro.toml as [catalogs.NAME]");
    }
    if arguments.dry_run {
        return super::cleanup::show_maintenance(&service.dry_run().await?, printer);
    }
    let running = service.start().await?;
    let url = format!("http://{}", running.address());
    printer.result(&serde_json::json!({ "url": url }), || format!("Serving {url}"))?;
    running.wait().await.map(|()| true)
}
